const plot = document.getElementById("frontier");
const CONFIG = { responsive: true, displayModeBar: false };
let drawn = "";

// Loaded from here, so that the page's buttons need not wait for 5 MB of script.
const loaded = new Promise((resolve) => {
  const script = Object.assign(document.createElement("script"), { src: "/static/plotly.min.js" });
  script.addEventListener("load", resolve);
  document.head.append(script);
});

/** Draw the figure with one candidate's point selected. `onSelect` gets a clicked point's id. */
export async function drawFrontier(figure, selectedId, onSelect) {
  const { color, fontFamily } = getComputedStyle(plot);
  const wanted = JSON.stringify([figure, selectedId, color]);
  if (!figure.data.length || wanted === drawn) return;
  const first = !drawn;
  drawn = wanted;
  document.getElementById("no-points").hidden = true;
  plot.hidden = false;

  const { data, layout } = structuredClone(figure);
  layout.font = { color, family: fontFamily, size: 12 };
  for (const trace of data) {
    if (!trace.customdata || selectedId === null) continue;
    const index = trace.customdata.indexOf(selectedId);
    trace.selectedpoints = index < 0 ? [] : [index];
  }
  await loaded;
  await window.Plotly.react(plot, data, layout, CONFIG);
  if (first) plot.on("plotly_click", (event) => onSelect(event.points[0].customdata));
}
