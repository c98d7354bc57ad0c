// A spec's benchmark is a name, or an object with a name and settings. The form has a list of the
// names, and a group of fields for each one's settings.
import { part } from "./dom.js";

export const nameOf = (benchmark) => benchmark?.name ?? benchmark;

function sharedStart(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/**
 * Turn the typed `names` into benchmarks, keeping the settings that each had in `before`.
 * A name that is not in `before` gets its settings from `earlier` if it was typed before. Otherwise
 * it is taken to rename the removed benchmark with which it shares the longest prefix.
 */
export function withSettings(names, before, earlier) {
  const gone = [...before];
  const take = (index) => (index < 0 ? undefined : gone.splice(index, 1)[0]);
  const kept = names.map((name) => take(gone.findIndex((each) => nameOf(each) === name)));
  return names.map((name, line) => {
    const same = kept[line] ?? earlier.find((each) => each?.name === name);
    if (same) return same;
    const similarity = gone.map((each) => sharedStart(name, String(nameOf(each))));
    const renamed = take(similarity.indexOf(Math.max(...similarity)));
    return renamed?.name === undefined ? name : { ...renamed, name };
  });
}

/** Give each of `names` its group of fields, named by paths such as `benchmarks.0.repeats`. */
export function drawSettings(names) {
  const groups = part("settings");
  const drawn = Array.from(groups.children, (group) => group.dataset.of);
  if (JSON.stringify(drawn) === JSON.stringify(names.map(String))) return; // the focus stays
  groups.replaceChildren();
  for (const [index, name] of names.entries()) {
    const group = part("benchmark-settings").content.firstElementChild.cloneNode(true);
    group.querySelector("legend").textContent = group.dataset.of = name;
    for (const field of group.elements) field.name = `benchmarks.${index}.${field.name}`;
    groups.append(group);
  }
}
