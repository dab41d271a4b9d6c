// Makes each roofline name the case nearest to a finger or a pointer, or the one that the arrow keys reach.
for (const plot of document.querySelectorAll(".plot")) {
  const area = plot.querySelector(".area");
  const points = [...area.querySelectorAll("circle")]; // from the slowest to the fastest
  let chosen = null;

  const choose = (point) => {
    if (point === chosen) return;
    chosen?.classList.remove("chosen");
    (chosen = point).classList.add("chosen");
    const { href, title, figures } = point.dataset;
    plot.querySelector(".readout").replaceChildren(element("a", { href }, title), `, ${figures}`);
  };

  const chooseNearest = ({ clientX, clientY }, reachPx) => {
    const { left, top } = area.firstElementChild.getBoundingClientRect();
    const distances = points.map(({ cx, cy }) => Math.hypot(left + cx.baseVal.value - clientX, top + cy.baseVal.value - clientY));
    const least = Math.min(...distances);
    if (least <= reachPx) choose(points[distances.indexOf(least)]);
  };
  area.onclick = (event) => chooseNearest(event, Infinity);
  // The reach is short, so that the choice survives the pointer's way to the link below.
  area.onmousemove = (event) => chooseNearest(event, 6);

  area.onkeydown = (event) => {
    const [at, last] = [points.indexOf(chosen), points.length - 1];
    const [slower, faster] = at < 0 ? [last, 0] : [Math.max(at - 1, 0), Math.min(at + 1, last)];
    const next = { ArrowLeft: slower, ArrowDown: slower, ArrowRight: faster, ArrowUp: faster, Home: 0, End: last }[event.key];
    if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    choose(points[next]);
  };
}

