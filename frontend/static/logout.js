import { post } from "./api.js";

document.getElementById("logout").addEventListener("click", () => {
  post("/logout").finally(() => location.assign("/login"));
});
