// Looking at the pictures and brushing on them. Nothing in `look` bears on the result.
const viewer = (() => {
  const MOST_ZOOM = 12, GRIP = 24, SVG = "http://www.w3.org/2000/svg", STORED = "codeformer-look-1";
  const look = { split: 0.5, zoom: 1, x: 0.5, y: 0.5, tool: "scratch_mask", size: 16, marks: true, ...JSON.parse(sessionStorage.getItem(STORED)) };
  const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);
  const pointers = new Map();
  let drag = null, ink = []; // `ink` has the strokes that the server's picture does not show yet.

  function draw() {
    const pictures = document.getElementById("pictures");
    if (!pictures) return;
    for (const name of ["split", "zoom", "x", "y", "marks"]) pictures.style.setProperty(`--${name}`, Number(look[name]));
    Object.assign(pictures.dataset, { tool: look.tool, zoomed: look.zoom > 1 });
    for (const field of document.querySelectorAll(":is(#stage, #tools) input")) {
      if (field.type === "radio") field.checked = field.value === look.tool;
      else if (field.name in look) field[field.type === "checkbox" ? "checked" : "value"] = look[field.name];
    }
    const marks = pictures.querySelector(".marks");
    if (!marks) return;
    const { width, height } = marks.getBoundingClientRect();
    const sheet = marks.querySelector("svg") ?? marks.appendChild(document.createElementNS(SVG, "svg"));
    sheet.innerHTML = [...ink, drag?.stroke].filter(Boolean).map(({ tool, points, width: share }) => {
      const line = [points[0], ...points].map(([x, y]) => [x * width, y * height]).join(" ");
      return `<polyline class="${tool}" stroke-width="${share * width}" points="${line}"/>`;
    }).join("");
  }

  function update(changes) {
    sessionStorage.setItem(STORED, JSON.stringify(Object.assign(look, changes)));
    draw();
    desk.change({ zoomed: look.zoom > 1.5 });
  }

  // A place in the frame, and the place in the photo that lies under it, both in shares of their sides.
  const inFrame = ({ clientX, clientY }, box) => [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  const inPhoto = ([x, y]) => [(x + look.x * (look.zoom - 1)) / look.zoom, (y + look.y * (look.zoom - 1)) / look.zoom];

  function hold(spot, at, wanted = look.zoom) {
    const zoom = clamp(wanted, 1, MOST_ZOOM);
    const [x, y] = spot.map((share, axis) => (zoom > 1 ? clamp((share * zoom - at[axis]) / (zoom - 1)) : 0.5));
    update({ zoom, x, y });
  }

  function fingers(box) {
    const places = [...pointers.values()], [a, b = a] = places;
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    return { at: inFrame(middle, box), apart: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1 };
  }

  function move() {
    const { at, apart } = fingers(drag.box);
    if (drag.splits) return update({ split: clamp(at[0]) });
    if (!drag.stroke) return hold(drag.spot, at, (drag.zoom * apart) / drag.apart);
    drag.stroke.points.push(inPhoto(at).map((share) => Number(clamp(share, -1, 2).toFixed(5))));
    draw();
  }

  document.addEventListener("pointerdown", (event) => {
    const frame = event.target.closest("#pictures .frame");
    if (!frame || event.target.closest("button") || event.button) return;
    // The frame is replaced whenever an answer comes, but its slot stays.
    frame.closest("#pictures").setPointerCapture(event.pointerId);
    document.activeElement.blur();
    pointers.set(event.pointerId, event);
    const box = frame.getBoundingClientRect(), { at, apart } = fingers(box), alone = pointers.size === 1;
    const splits = alone && frame.id === "comparison" && (look.zoom === 1 || Math.abs(at[0] - look.split) * box.width < GRIP);
    const brushes = alone && frame.id === "canvas" && look.tool !== "move";
    const stroke = brushes ? { tool: look.tool, width: clamp(look.size / box.width / look.zoom), points: [] } : null;
    drag = { box, apart, splits, stroke, spot: inPhoto(at), zoom: look.zoom };
    if (stroke) move();
  });
  document.addEventListener("pointermove", (event) => {
    if (!drag || !pointers.has(event.pointerId)) return;
    pointers.set(event.pointerId, event);
    move();
  });
  for (const kind of ["pointerup", "pointercancel"]) {
    document.addEventListener(kind, ({ pointerId }) => {
      const stroke = pointers.delete(pointerId) && kind === "pointerup" && drag?.stroke;
      drag = null;
      if (stroke) ink.push(stroke);
      stroke ? desk.addStroke(stroke) : draw();
    });
  }
  // A touchpad's pinch sets ctrlKey too. Plain scrolling goes past the picture.
  document.addEventListener("wheel", (event) => {
    const frame = event.ctrlKey && event.target.closest("#pictures .frame");
    if (!frame) return;
    event.preventDefault();
    const at = inFrame(event, frame.getBoundingClientRect());
    hold(inPhoto(at), at, look.zoom * 2 ** clamp(-event.deltaY / 50, -0.4, 0.4));
  }, { passive: false });
  document.addEventListener("input", ({ target }) => {
    if (!target.matches(":is(#stage, #tools) input") || !(target.name in look)) return;
    update({ [target.name]: { range: target.valueAsNumber, radio: target.value, checkbox: target.checked }[target.type] });
  });

  // From a face's number to its card, and back.
  function go(id) {
    const target = document.getElementById(id);
    if (!target) return desk.show("compare"), document.getElementById("stage").scrollIntoView();
    const [left, top] = ["--left", "--top"].map((name) => parseFloat(target.style.getPropertyValue(name)) / 100);
    if (target.closest("#pictures")) hold([left, top], [0.5, 0.3]);
    (target.closest(".frame") ?? target).scrollIntoView({ block: "center" });
    target.focus({ preventScroll: true, focusVisible: true });
  }

  return { update, draw, go, answered: () => (ink = []) };
})();
