// Words a refusal in the terms of the form that caused it, and marks the fields at fault.

/** The form's field for an API path such as `recipe.bits`, and the rest of that path. */
function fieldFor(form, path) {
  const pathOf = ({ name, dataset }) => [name, dataset.key].filter(Boolean).join(".");
  const [field] = [...(form?.elements ?? [])]
    .filter((each) => each.name && !each.disabled && each.labels?.length)
    .filter((each) => `${path}.`.startsWith(`${pathOf(each)}.`))
    .sort((a, b) => pathOf(b).length - pathOf(a).length);
  return field ? [field, path.slice(pathOf(field).length + 1)] : [];
}

/** What the page calls a field: its label without hints, or its `data-title`, and whose it is. */
function titleOf(field) {
  const label = field.labels[0];
  const text = (label.querySelector(":scope > span:not(.muted)") ?? label).firstChild.textContent;
  const title = field.closest("[data-title]")?.dataset.title ?? text.replace(" (optional)", "");
  return [title.trim(), field.closest("[data-of]")?.dataset.of].filter(Boolean).join(" of ");
}

/** Open the `details` around a field, so that its mark can be seen. */
function reveal(field) {
  field.closest("details")?.setAttribute("open", "");
}

export function unmark(form) {
  for (const field of form?.querySelectorAll("[aria-invalid]") ?? []) field.ariaInvalid = null;
}

/** Return a line for each of the API's `problems`, and mark their fields in `form`. */
export function describeProblems(form, problems) {
  return problems.map(({ field: path, message }) => {
    if (!path) return message;
    const [field, rest] = fieldFor(form, path);
    if (!field) return `${path}: ${message}`;
    field.ariaInvalid = "true";
    reveal(field);
    const entry = "lines" in field.dataset ? "line" : "entry";
    const place = rest.replace(/^(\d+)(\.|$)/, (_, index, dot) => {
      return `${entry} ${Number(index) + 1}${dot && ", "}`;
    });
    return `${[titleOf(field), place].filter(Boolean).join(", ")}: ${message}`;
  });
}

/** Write `error` into the element `problem`, and put the cursor in the first field at fault. */
export function showRefusal(form, problem, error) {
  problem.textContent = describeProblems(form, error.problems ?? []).join("\n") || error.message;
  form?.querySelector("[aria-invalid]")?.focus();
}

document.addEventListener("input", ({ target }) => (target.ariaInvalid = null), true);
// The browser cannot point at a field that is folded away.
document.addEventListener("invalid", ({ target }) => reveal(target), true);
