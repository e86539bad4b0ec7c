"use strict";
const PHOTOS_AT_ONCE = 24, FACES_AT_FIRST = 2;
const byId = (id) => document.getElementById(id);
const { kinds, photos } = JSON.parse(byId("data").textContent);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const folded = (text) => text.normalize("NFC").toLowerCase();
const collator = new Intl.Collator("en", { numeric: true });
const orders = {
  riskiest: () => 0,
  safest: (a, b) => (a.risk ?? 1e9) - (b.risk ?? 1e9),
  name: (a, b) => collator.compare(a.name, b.name),
};
const kindsOf = (photo) => (photo.warned ? [photo.kind, "warned"] : [photo.kind]);
let chosenKind = "", matching = [];

// Strings become text nodes, so a file name is never read as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const badge = (kind) => make("span", { className: `badge ${kinds[kind].tone}` }, kinds[kind].label);
const picture = (src, alt, className = "") => make("img", { loading: "lazy", src, alt, className });

function faceFigure(face) {
  return make("figure", { className: "face" },
    face.strip && picture(face.strip, `Face ${face.number}: before, after and heatmap`),
    make("figcaption", {}, make("b", {}, `Face ${face.number}`), badge(face.kind), " ", face.text),
    ...face.warnings.map((warning) => make("p", { className: "note" }, warning)));
}

function faceList(faces) {
  const titles = ["Before", "After", "Heatmap"].map((title) => make("span", {}, title));
  // A warning is never folded away: it says that the face's place in the order may be wrong.
  const first = faces.filter((face, place) => place < FACES_AT_FIRST || face.warnings.length);
  const rest = faces.filter((face) => !first.includes(face));
  const more = make("button", { onclick: () => more.replaceWith(...rest.map(faceFigure)) }, `Show ${counted(rest.length, "more face")}`);
  return make("div", { className: "faces" },
    faces[0].strip && make("div", { className: "thirds" }, ...titles),
    ...first.map(faceFigure), rest.length && more);
}

function wholePhoto(views) {
  if (!views.after) return make("div", { className: "photo" }, picture(views.before, "The photo"));
  const after = picture(views.after, "The restored photo");
  const split = make("input", { type: "range", ariaLabel: "Split between before and after" });
  const compare = make("div", { className: "compare" }, after, picture(views.before, "The original photo", "before"), split);
  const move = () => compare.style.setProperty("--split", `${split.value}%`);
  const toggle = make("button", { ariaPressed: "false" }, "Heatmap");
  split.oninput = move;
  toggle.onclick = () => {
    const on = toggle.ariaPressed === "false";
    toggle.ariaPressed = on;
    after.src = on ? views.heatmap : views.after;
    split.value = on ? 0 : 50;
    move();
  };
  return make("div", { className: "photo" }, compare, toggle);
}

function card(photo) {
  const parts = [photo.views.before && wholePhoto(photo.views), photo.faces.length && faceList(photo.faces)];
  return make("article", {},
    make("div", { className: "title" }, make("h2", {}, photo.name), badge(photo.kind), photo.warned && badge("warned"),
      photo.result && make("a", { href: photo.result, target: "_blank" }, "Open the result")),
    photo.error && make("p", { className: "note bad" }, photo.error),
    parts.some(Boolean) && make("div", { className: "body" }, ...parts));
}

function showMore() {
  const shown = byId("photos").childElementCount;
  byId("photos").append(...matching.slice(shown, shown + PHOTOS_AT_ONCE).map(card));
  byId("more").hidden = shown + PHOTOS_AT_ONCE >= matching.length;
}

function refresh() {
  const words = folded(byId("search").value.trim()), least = byId("least").valueAsNumber;
  matching = photos
    .filter((p) => (!chosenKind || kindsOf(p).includes(chosenKind)) && (p.risk ?? 0) >= least && folded(p.name).includes(words))
    .sort(orders[byId("order").value]);
  for (const button of byId("kinds").children) button.ariaPressed = button.value === chosenKind;
  byId("least-value").textContent = least;
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${counted(photos.length, "file")}`;
  byId("photos").replaceChildren();
  showMore();
}

function choose(kind) {
  chosenKind = kind;
  refresh();
}

function showFailures() {
  byId("search").value = "";
  byId("least").value = 0;
  choose("failed");
}

function start() {
  const counts = {};
  let faces = 0, topRisk = 1;
  for (const photo of photos) {
    for (const kind of kindsOf(photo)) counts[kind] = (counts[kind] ?? 0) + 1;
    faces += photo.faces.filter((face) => face.kind !== "untouched").length;
    topRisk = Math.max(topRisk, photo.risk ?? 0);
  }
  const chip = (kind, label, n) => make("button", { value: kind, onclick: () => choose(kind) }, `${label} · ${n.toLocaleString("en")}`);
  byId("kinds").append(chip("", "All", photos.length),
    ...Object.keys(kinds).filter((kind) => counts[kind]).map((kind) => chip(kind, kinds[kind].label, counts[kind])));
  const doubtful = counts["largely a guess"];
  byId("summary").textContent = `${counted(photos.length, "file")}, ${counted(faces, "face")} restored.` +
    (doubtful ? ` Look first at the ${counted(doubtful, "photo")} with a face that is largely a guess.` : "");
  if (counts.failed) {
    byId("failures").append(`${counted(counts.failed, "file")} could not be restored.`, make("button", { onclick: showFailures }, "See why"));
    byId("failures").hidden = false;
  }
  byId("least").max = Math.ceil(topRisk);
  for (const id of ["search", "order", "least"]) byId(id).oninput = refresh;
  byId("more").onclick = showMore;
  new IntersectionObserver(([seen]) => seen.isIntersecting && showMore(), { rootMargin: "800px" }).observe(byId("more"));
  refresh();
}

start();
