// The still figures.

async function showFigure(element) {
  const { panels, legend } = JSON.parse(element.firstElementChild.textContent);
  const stages = (await Promise.all(panels.map(readPanel))).map((panel) => new Stage(panel));
  const entries = Object.assign(document.createElement("ul"), { className: "legend" });
  entries.append(...legend.map((pen) => labelled(document.createElement("li"), pen)));
  element.append(...stages.map((stage) => stage.element));
  element.after(entries);
  let width;
  const draw = () => {
    if (width !== element.clientWidth) stages.forEach((stage) => stage.draw());
    width = element.clientWidth;
    element.setAttribute("aria-busy", false);
  };
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(element);
}

document.querySelectorAll(".figure").forEach(showFigure);
