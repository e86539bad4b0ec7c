"use strict";
const PHOTOS_AT_ONCE = 24, FACES_AT_FIRST = 2, PLACES_AT_FIRST = 4;
const byId = (id) => document.getElementById(id);
const { kinds, photos, verb } = JSON.parse(byId("data").textContent);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
// Unicode splits most accents from their letters, but not these.
const PLAIN = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ", "’": "'" };
const folded = (text) => text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/./gu, (letter) => PLAIN[letter] ?? letter);
const collator = new Intl.Collator("en", { numeric: true });
const idle = (photo) => photo.risk === null && !photo.sentence;
const orders = {
  riskiest: () => 0,
  safest: (a, b) => idle(a) - idle(b) || (idle(a) ? 0 : b.place - a.place),
  name: (a, b) => collator.compare(a.name, b.name),
};
const NO_FILTER = { kind: "", search: "", order: "riskiest", risk: 0, likeness: 1 };
// The history entry holds the filters, so Back and a reload bring the same list under the same controls.
let filters = { ...NO_FILTER, ...history.state }, matching = [];

// Strings become text nodes, so a file name is never read as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const badge = (kind) => make("span", { className: `badge ${kinds[kind].tone}` }, kinds[kind].label);
const picture = (src, alt, className = "") => make("img", { loading: "lazy", src, alt, className });

function faceFigure(face) {
  const strip = face.strip && picture(face.strip, `Face ${face.number}: before, after and heatmaps`);
  // An earlier release's strip has no map of what was invented.
  if (strip) strip.onload = () => strip.classList.toggle("earlier", strip.naturalWidth < 4 * strip.naturalHeight);
  return make("figure", { className: "face" }, strip,
    make("figcaption", {}, make("b", {}, `Face ${face.number}`), badge(face.kind), " ", face.text),
    ...face.warnings.map((warning) => make("p", { className: "note" }, warning)));
}

function faceList(faces) {
  const titles = ["Before", "After", "Risk", "Invented"].map((title) => make("span", {}, title));
  // A warning is never folded away: it says that the face's place in the order may be wrong.
  const first = faces.filter((face, place) => place < FACES_AT_FIRST || face.warnings.length);
  const rest = faces.filter((face) => !first.includes(face));
  const more = make("button", { onclick: () => more.replaceWith(...rest.map(faceFigure)) }, `Show ${counted(rest.length, "more face")}`);
  return make("div", { className: "faces" },
    faces[0].strip && make("div", { className: "captions" }, ...titles),
    ...first.map(faceFigure), rest.length && more);
}

function placeFigure({ label, tone, box, pair }, index) {
  return make("figure", { className: "face" }, picture(pair, `Place ${index + 1}: before and after`),
    make("figcaption", { title: `Left, top, right, bottom: ${box.join(", ")}` }, make("b", {}, `${index + 1}`), make("span", { className: `badge ${tone}` }, label)));
}

function placeList({ places, unshown }) {
  const figures = places.map(placeFigure), rest = figures.splice(PLACES_AT_FIRST);
  const more = make("button", { onclick: () => more.replaceWith(...rest) }, `Show ${counted(rest.length, "more place")}`);
  return make("div", { className: "places" }, make("p", { className: "quiet" }, "Close up: before on the left, after on the right."),
    ...figures, rest.length && more, unshown && make("p", { className: "quiet" }, `${counted(unshown, "lesser place")} not pictured: see manifest.jsonl.`));
}

function wholePhoto(views) {
  if (!views.after) return make("div", { className: "photo" }, picture(views.places ?? views.before, "The photo"));
  const after = picture(views.after, "The restored photo");
  const split = make("input", { type: "range", ariaLabel: "Split between before and after" });
  const compare = make("div", { className: "compare" }, after, picture(views.before, "The original photo", "before"), split);
  function move() {
    compare.style.setProperty("--split", `${split.value}%`);
    compare.classList.toggle("whole", split.value === "0");
  }
  const buttons = Object.entries({ after: "Result", places: "Places", heatmap: "Risk", invented: "Invented" })
    .filter(([view]) => views[view])
    .map(([value, label]) => make("button", { value, ariaPressed: value === "after", onclick: () => show(value) }, label));
  function show(view) {
    for (const button of buttons) button.ariaPressed = button.value === view;
    after.src = views[view];
    split.value = view === "after" ? 50 : 0;
    move();
  }
  split.oninput = move;
  if (views.places && verb === "audited") show("places");
  return make("div", { className: "photo" }, compare, buttons.length > 1 && make("div", { role: "group" }, ...buttons));
}

function card(photo) {
  const places = photo.places.length && placeList(photo), faces = photo.faces.length && faceList(photo.faces);
  const details = (places || faces) && make("div", { className: "details" }, ...(photo.audit ? [places, faces] : [faces, places]));
  const parts = [photo.views.before && wholePhoto(photo.views), details];
  return make("article", {},
    make("div", { className: "title" }, make("h2", {}, photo.name), photo.folder && make("small", {}, `from ${photo.folder}`),
      ...photo.kinds.map(badge), photo.audit && verb !== "audited" && make("small", {}, "audited"),
      photo.result && make("a", { href: photo.result, target: "_blank" }, "Open the result")),
    photo.sentence && make("p", { className: "sentence" }, photo.sentence),
    photo.error && make("p", { className: "note bad" }, photo.error),
    ...photo.notes.map((note) => make("p", { className: "note plain" }, note)),
    parts.some(Boolean) && make("div", { className: "body" }, ...parts));
}

function showMore() {
  const shown = byId("photos").childElementCount;
  byId("photos").append(...matching.slice(shown, shown + PHOTOS_AT_ONCE).map(card));
  byId("more").hidden = shown + PHOTOS_AT_ONCE >= matching.length;
}

function refresh() {
  const { kind, search, order, risk, likeness } = filters, words = folded(search.trim());
  matching = photos
    .filter((p) => (!kind || p.kinds.includes(kind)) && (p.risk ?? 0) >= risk && (p.likeness ?? 1) <= likeness && p.text.includes(words))
    .sort(orders[order]);
  for (const [name, value] of Object.entries(filters)) {
    const field = byId("filters").elements[name];
    if (field && field.value !== value) field.value = value;
  }
  for (const button of byId("kinds").children) button.ariaPressed = button.value === kind;
  byId("risk-value").textContent = risk;
  byId("likeness-value").textContent = likeness;
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${counted(photos.length, "file")}`;
  byId("photos").replaceChildren();
  showMore();
}

function choose(changes) {
  filters = { ...filters, ...changes };
  refresh();
  history.replaceState(filters, "");
}

function start() {
  const counts = {}, fields = byId("filters").elements;
  let faces = 0, topRisk = 1;
  photos.forEach((photo, place) => {
    Object.assign(photo, { place, text: folded(`${photo.folder ?? ""}/${photo.name}`) });
    for (const kind of photo.kinds) counts[kind] = (counts[kind] ?? 0) + 1;
    faces += photo.faces.filter((face) => photo.audit || !["untouched", "repaired"].includes(face.kind)).length;
    topRisk = Math.max(topRisk, photo.risk ?? 0);
  });
  const chip = (kind, label, n) => make("button", { type: "button", value: kind, onclick: () => choose({ kind }) }, `${label} · ${n.toLocaleString("en")}`);
  byId("kinds").append(chip("", "All", photos.length),
    ...Object.keys(kinds).filter((kind) => counts[kind]).map((kind) => chip(kind, kinds[kind].label, counts[kind])));
  const changed = (counts.people ?? 0) + (counts.content ?? 0), doubtful = counts["largely a guess"];
  byId("summary").textContent = `${counted(photos.length, "file")}, ${counted(faces, "face")} ${verb}.` +
    (changed ? ` Look first at the ${counted(changed, "photo")} whose content was changed.`
      : doubtful ? ` Look first at the ${counted(doubtful, "photo")} marked as largely a guess.` : "");
  for (const [kind, text, label] of [["failed", `could not be ${verb}.`, "See why"], ["unfinished", "not done: the run was stopped.", "See which"]]) {
    const button = make("button", { onclick: () => choose({ ...NO_FILTER, kind }) }, label);
    if (counts[kind]) byId("shortfalls").append(make("p", { className: `note ${kinds[kind].tone}` }, `${counted(counts[kind], "file")} ${text}`, button));
  }
  fields.risk.max = Math.ceil(topRisk);
  fields.likeness.parentElement.hidden = photos.every((photo) => photo.likeness === null);
  byId("filters").oninput = ({ target }) => choose({ [target.name]: target.value });
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("more").onclick = showMore;
  new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), { rootMargin: "800px" }).observe(byId("more"));
  refresh();
}

start();
