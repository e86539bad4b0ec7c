// The one owner of what a visitor has chosen. Every control changes `state`, the server is asked what that
// looks like, and an answer is drawn only if the state is still the one that it was asked about.
const desk = (() => {
  const STORED = "codeformer-desk-2", RETRY_MS = 1500, LONGEST_PRESS_MS = 800, SIDECAR = /\.(xmp|json|ya?ml)$/i;
  const REFUSALS = {
    401: "The demo was restarted, or its cookie is blocked. Reload this page.",
    413: "A proxy in front of the demo refuses that much. In nginx, raise client_max_body_size.",
  };
  const all = (selector) => document.querySelectorAll(selector);
  const token = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16)).join("");
  const pause = (ms = RETRY_MS) => new Promise((resolve) => setTimeout(resolve, ms));
  const state = {
    tab: "photo", controls: null, photo: null, album: [], before: null, after: null,
    editsByEntry: {}, view: "compare", layer: "risk", opacity: 0.75, zoomed: false,
    ...JSON.parse(sessionStorage.getItem(STORED)),
  };
  const page = token(), waits = new Map(), painted = new WeakMap(), sending = {}, acting = new Set(), typed = new WeakMap();
  let opened = false, asking = false, stale = false, slots = {}, answer = {}, notice = "", uploads = Promise.resolve();
  let aside = {}, undone = [], released, watching, wanted;

  const edits = () => ({ ticks: [], strokes: [], beside: [], ...state.editsByEntry[state.photo?.entry] });
  const question = (other) => JSON.stringify({ ...state, editsByEntry: undefined, edits: edits(), ...other });
  const subject = () => JSON.stringify([state.tab, { photo: state.photo, audit: [state.before, state.after] }[state.tab]]);

  function change(changes) {
    const [earlier, asked] = [subject(), question()];
    Object.assign(state, changes);
    if (question() === asked) return;
    if (subject() !== earlier) [slots, undone, state.zoomed] = [{}, [], false];
    if (subject() !== earlier) viewer.update({ zoom: 1 });
    notice = "";
    refresh();
    sessionStorage.setItem(STORED, JSON.stringify(state));
  }

  const edited = (photo, changes) => ({ ...state.editsByEntry, [photo.entry]: { ...state.editsByEntry[photo.entry], ...changes } });
  const edit = (changes) => change({ editsByEntry: edited(state.photo, changes) });

  function addStroke(stroke, left = []) {
    undone = left;
    edit({ strokes: [...edits().strokes, stroke] });
  }

  function wait(who, progress) {
    waits.delete(who);
    if (progress) waits.set(who, progress);
    draw();
  }

  // It outlasts a lost connection: the server knows a question that comes again by its asker.
  async function ask(route, asker, body, of = "") {
    for (;;) {
      try {
        const options = { method: "POST", headers: { "content-type": "application/json" }, body };
        const reply = await fetch(`demo/${route}?${new URLSearchParams({ asker, of })}`, options);
        if (reply.ok) return await reply.json();
        if (reply.status < 502) return { error: REFUSALS[reply.status] ?? "Something went wrong in the demo. Its terminal may say what." };
      } catch {
        // Said below.
      }
      wait(asker, { text: "No connection to the demo. Trying again…" });
      await pause();
    }
  }

  async function refresh() {
    stale = true;
    answer = { faults: answer.faults };
    if (!waits.has(page)) waits.set(page, { text: "Working…" });
    draw();
    if (asking || !opened) return;
    for (asking = true; stale || answer.progress; ) {
      stale = false;
      const reply = await ask("view", page, question());
      await released;
      if (stale) continue;
      answer = reply;
      if (reply.slots) slots = reply.slots;
      if (reply.slots) viewer.answered();
      wait(page, reply.progress);
    }
    asking = false;
    if (wanted) document.querySelector(wanted)?.scrollIntoView({ block: "nearest" });
    wanted = null;
  }

  async function watch() {
    const mine = (watching = token());
    for (let reply = { running: true }; reply.running && watching === mine; await pause()) {
      reply = await ask("aside", page, "{}");
      if (watching === mine) aside = reply.slots ?? {};
      draw();
    }
  }

  // A download is of the state at its click, whatever is changed while it is made.
  async function act(verb, of, asked = question()) {
    const asker = token(), deed = verb + of + asked;
    if (acting.has(deed)) return {};
    acting.add(deed);
    let reply = { progress: { text: "Working…" } };
    for (notice = ""; reply.progress; reply = await ask(`do/${verb}`, asker, asked, of)) wait(asker, reply.progress);
    notice = reply.error ?? "";
    if (reply.file) Object.assign(document.createElement("a"), { href: reply.file, download: "" }).click();
    else refresh(), watch();
    acting.delete(deed);
    wait(asker, null);
    return reply;
  }

  function send(file, who, text) {
    return new Promise((resolve, reject) => {
      const limit = window.gradio_config.max_file_size, request = new XMLHttpRequest(), form = new FormData();
      if (file.size > limit) return reject(`It is above the limit of ${limit / 2 ** 20} MB (--max-upload-mb).`);
      wait(who, { text });
      form.set("file", file, "upload");
      request.open("POST", `demo/upload?${new URLSearchParams({ name: file.name })}`);
      request.responseType = "json";
      request.upload.onprogress = ({ loaded, total }) => wait(who, { text, done: loaded, total });
      request.onloadend = () => request.status === 200 ? resolve(request.response)
        : reject(REFUSALS[request.status] ?? request.response?.detail ?? "It is a folder, or the connection was lost.");
      request.send(form);
    });
  }

  // A file that comes again replaces its twin, unless that would part the twin from its sidecars.
  function joined(album, added) {
    const again = (old) => added.some(({ entry, name }) => entry === old.entry && name === old.name);
    const left = album.filter((old) => !again(old)), described = album.filter(({ name }) => SIDECAR.test(name));
    const bound = (old) => [left, described].every((some) => some.some(({ drop }) => drop && drop === old.drop));
    return [...album.filter((old) => !again(old) || bound(old)), ...added];
  }

  const describes = (sidecar, { name }) => SIDECAR.test(sidecar.name) && sidecar.name.startsWith(name.replace(/[^.]*$/, ""));

  // Its sidecars, and if it has any, the other pictures that came with it: they may be its masks.
  function besides(photo) {
    const own = state.album.filter((each) => each !== photo && each.drop === photo.drop && (describes(each, photo) || !SIDECAR.test(each.name)));
    return own.some((each) => describes(each, photo)) ? own : [];
  }

  async function open(photo, beside) {
    // A recipe that is new holds the strokes and ticks that made it, which must not count twice.
    const isNew = ({ entry, name }) => /\.ya?ml$/i.test(name) && !state.editsByEntry[photo.entry]?.beside?.some((old) => old.entry === entry);
    change({ photo, editsByEntry: edited(photo, { beside, ...(beside.some(isNew) && { strokes: [], ticks: [] }) }) });
    const { controls } = beside.length ? await act("load", "") : {};
    if (!controls) return;
    change({ controls: { ...state.controls, ...controls } });
    document.getElementById("refill").click();
  }

  // Among several pictures, the photo is the one that a sidecar is named after. A recipe may also come after it.
  function openAmong(added) {
    const pictures = added.filter(({ name }) => !SIDECAR.test(name));
    const named = [...pictures, state.photo].find((each) => each && added.some((sidecar) => describes(sidecar, each)));
    const photo = named ?? pictures[0] ?? state.photo;
    if (photo) open(photo, added.filter((each) => each !== photo));
  }

  async function add(box, files) {
    const mine = (sending[box] = token()), refused = [], added = [], alone = files.every(({ name }) => SIDECAR.test(name));
    const taken = box === "photos" || (box === "photo" && files.some(({ name }) => SIDECAR.test(name))) ? files : files.slice(0, 1);
    if (taken.length < files.length) refused.push(`Only ${files[0].name} was added. For more, use Many photos.`);
    for (const [place, file] of taken.entries()) {
      const text = `Sending ${file.name}${taken.length > 1 ? ` (${place + 1} of ${files.length})` : ""}…`;
      await send(file, mine, text).then((upload) => added.push({ ...upload, drop: alone || box !== "photos" ? "" : mine }),
        (why) => refused.push(`${file.name} was not added. ${why}`));
    }
    if (box === "photos") change({ album: joined(state.album, added) });
    else if (added.length && sending[box] === mine) box === "photo" ? openAmong(added) : change({ [box]: added[0] });
    if (sending[box] === mine) delete sending[box];
    notice = refused.join(" ");
    waits.delete(mine);
    refresh(); // The same file may have come back after it expired.
  }

  function choose(box, files) {
    if (box === "photos") uploads = uploads.then(() => add(box, files));
    else add(box, files);
  }

  function draw() {
    const root = document.getElementById("page"), focused = document.activeElement?.id;
    const near = document.activeElement?.closest("[data-slot]");
    if (!root) return;
    const view = state.tab === "photo" || state.view === "heatmap" ? state.view : "compare";
    Object.assign(root.dataset, { tab: state.tab, showing: slots.pictures ? view : "" });
    for (const slot of all("[data-slot]")) {
      const html = slots[slot.dataset.slot] ?? aside[slot.dataset.slot] ?? "";
      if (painted.get(slot) !== html) slot.innerHTML = html;
      painted.set(slot, html);
    }
    // A button that is drawn anew keeps the focus, and one that is gone leaves it where it was.
    if (near && !near.contains(document.activeElement)) {
      (document.getElementById(focused) ?? Object.assign(near, { tabIndex: -1 })).focus({ preventScroll: true });
    }
    for (const label of all("[data-name]")) label.textContent = state[label.dataset.name]?.name ?? "";
    for (const button of all("[data-view]")) button.ariaPressed = button.dataset.view === view;
    for (const button of all("[data-do=start]")) button.disabled = "photos" in sending || Boolean(answer.progress);
    for (const field of all("#tools [name=opacity]")) field.value = state.opacity;
    for (const line of all("#line")) if (line.value !== (answer.command ?? "")) line.value = answer.command ?? "";
    for (const name of Object.keys(state.controls ?? {})) {
      const fault = answer.faults?.[name], block = document.getElementById(name);
      fault ? block?.setAttribute("data-fault", fault) : block?.removeAttribute("data-fault");
      for (const field of block?.querySelectorAll("input[type=number]") ?? []) field.ariaInvalid = Boolean(fault);
    }
    for (const line of all("#notice")) {
      const text = answer.error ?? (document.getElementById("message")?.textContent.includes(notice) ? "" : notice);
      if (line.textContent !== text) line.textContent = text;
      line.hidden = !text;
    }
    for (const box of all("#waiting")) {
      const { text = "", done, total } = [...waits.values()].at(-1) ?? {}, [words, bar] = box.children;
      box.hidden = !text;
      if (words.textContent !== text) words.textContent = text;
      total ? bar.setAttribute("value", done / total) : bar.removeAttribute("value");
    }
    viewer.draw();
  }

  const clicks = {
    do: (verb, button) => act(verb, button.value),
    view: (view) => change({ view }),
    tab: (name) => document.querySelector(`[role=tab][data-tab-id=${name}]`).click(),
    edit(name, button) {
      wanted = name === "alternatives_of" && ".others";
      edit({ [name]: JSON.parse(button.value) });
    },
    decide(tool, button) {
      const marks = (button.closest(".card") ?? document).querySelectorAll("[data-outlines]");
      addStroke({ tool, outlines: [...marks].flatMap((mark) => JSON.parse(mark.dataset.outlines)) });
    },
    undo() {
      undone.push(...edits().strokes.slice(-1));
      edit({ strokes: edits().strokes.slice(0, -1) });
    },
    redo: () => undone.length && addStroke(undone.at(-1), undone.slice(0, -1)),
    clear: () => edits().strokes.at(-1)?.tool !== "clear" && addStroke({ tool: "clear" }),
    open(place) {
      open(state.album[place], besides(state.album[place]));
      clicks.tab("photo");
    },
    async split(place) {
      const scan = state.album[place] ?? state.photo, beside = place ? besides(scan) : edits().beside;
      const { uploads: prints } = await act("split", "", question({ photo: scan, edits: { beside } }));
      if (!prints) return;
      change({ album: joined(state.album.filter(({ entry }) => entry !== scan.entry), prints) });
      clicks.tab("album");
    },
    async keep() {
      const { photo } = state, { uploads } = await act("keep", ""), stem = photo.name.replace(/\.[^.]*$/, "");
      if (!uploads) return;
      const isOld = ({ name, drop }) => drop === photo.drop
        && (name === uploads[0].name || name.replace(/_(fill|keep|protect)-\w{6}\.png$/, "/") === `${stem}/`);
      change({ album: [...state.album.filter((each) => !isOld(each)), ...uploads] });
      clicks.tab("album");
    },
    go: (id) => viewer.go(id),
    switch(name) {
      const box = document.querySelector(`#${name} input`);
      if (!box.checked) box.click();
      box.focus({ preventScroll: true });
    },
    remove: (which) => change({ album: state.album.filter((_, place) => which && which !== `${place}`) }),
    example(name) {
      delete sending.photo;
      change({ photo: { entry: name, name } });
    },
    copy() {
      // The newer clipboard API is missing over plain HTTP.
      document.getElementById("line").select();
      document.execCommand("copy");
    },
  };

  // A button that was drawn anew between its press and its release would lose the click.
  document.addEventListener("pointerdown", ({ target }) => {
    if (!target.closest("[data-slot] :is(button, label)")) return;
    released = new Promise((resolve) => {
      addEventListener("click", resolve, { once: true });
      setTimeout(resolve, LONGEST_PRESS_MS);
    }).then(() => pause(0));
  });
  document.addEventListener("click", ({ target, detail }) => {
    // A double click's second half would repeat the deed, or hit the button that has taken the first one's place.
    const button = target.closest(detail > 1 ? "#tools .panel button" : "#page button");
    if (target.id === "notice") [notice, target.hidden] = ["", true];
    for (const [name, value] of Object.entries(button?.dataset ?? {})) clicks[name]?.(value, button);
  });
  // Left to itself, the browser would undo the last typing, wherever the focus is now.
  document.addEventListener("keydown", (event) => {
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if ((key !== "z" && key !== "y") || event.target.matches("[type=number], [type=text], textarea")) return;
    event.preventDefault();
    if (state.tab === "photo" && state.photo) clicks[key === "y" || event.shiftKey ? "redo" : "undo"]();
  });
  // Gradio would turn a field that is left empty into its lowest value. It gets back what it held instead.
  document.addEventListener("focus", ({ target }) => target.value && typed.set(target, target.value), true);
  document.addEventListener("blur", ({ target }) => {
    if (target.type !== "number" || target.value || !typed.has(target)) return;
    target.value = typed.get(target);
    target.dispatchEvent(new Event("input", { bubbles: true }));
  }, true);
  document.addEventListener("input", ({ target }) => {
    if (target.name === "tick") edit({ ticks: [...edits().ticks, [JSON.parse(target.value), target.checked]] });
    if (target.name === "layer" || target.name === "opacity") change({ [target.name]: target.value });
  });
  document.addEventListener("change", ({ target }) => {
    if (!target.matches(".chooser input")) return;
    choose(target.name, [...target.files]);
    target.value = "";
  });
  // Left to itself, the browser would open a file that misses its box in place of the page.
  for (const kind of ["dragover", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      const box = event.target.closest(".chooser")?.id ?? { photo: "photo", album: "photos" }[state.tab];
      if (kind === "drop" && box) choose(box, [...event.dataTransfer.files]);
    });
  }

  // Gradio may announce its first tab as it starts, which would replace the one that a reload has kept.
  let touched = false;
  for (const kind of ["click", "keydown"]) addEventListener(kind, () => (touched = true), true);

  const named = (names, values) => Object.fromEntries(names.map((name, place) => [name, values[place] ?? null]));
  return {
    state, change, draw, addStroke,
    select: (tab) => void (touched && change({ tab })),
    show: (view) => void (state.tab === "photo" && change({ view })),
    set: (names, values) => void (opened && change({ controls: named(names, values) })),
    // After a reload, the panel gets back what it held, unless the demo now has other weights.
    open(names, values, weights) {
      state.controls = { ...named(names, values), ...(weights.includes(state.controls?.weights) && state.controls) };
      opened = true;
      refresh();
      watch();
      return names.map((name) => state.controls[name]);
    },
  };
})();
