import { keepLive } from "./live.js";

keepLive(`/live${location.search}`);
