// The one owner of what a visitor has chosen. Every control changes `state`, the server is asked what that
// looks like, and an answer is drawn only if the state is still the one that it was asked about.
const desk = (() => {
  const STORED = "codeformer-desk-1", RETRY_MS = 1500, LONGEST_PRESS_MS = 800;
  const all = (selector) => document.querySelectorAll(selector);
  const token = () => [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16)).join("");
  const state = {
    tab: "photo", controls: null, photo: null, album: [], before: null, after: null,
    editsByEntry: {}, view: "compare", layer: "risk", opacity: 0.75, zoomed: false,
    ...JSON.parse(sessionStorage.getItem(STORED)),
  };
  const page = token(), waits = new Map(), painted = new WeakMap(), sending = {};
  let opened = false, asking = false, stale = false, slots = {}, answer = {}, notice = "", uploads = Promise.resolve(), released;

  const edits = () => ({ ticks: [], strokes: [], ...state.editsByEntry[state.photo?.entry] });
  const question = () => JSON.stringify({ ...state, editsByEntry: undefined, edits: edits() });
  const subject = () => JSON.stringify([state.tab, { photo: state.photo, audit: [state.before, state.after] }[state.tab]]);

  function change(changes) {
    const [earlier, asked] = [subject(), question()];
    Object.assign(state, changes);
    if (question() === asked) return;
    if (subject() !== earlier) [slots, viewer.look.zoom, state.zoomed] = [{}, 1, false];
    notice = "";
    refresh();
    sessionStorage.setItem(STORED, JSON.stringify(state));
  }

  const edit = (changes) => change({ editsByEntry: { ...state.editsByEntry, [state.photo.entry]: { ...edits(), ...changes } } });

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
        if (reply.status === 401) return { error: "The demo was restarted, or its cookie is blocked. Reload this page." };
        if (reply.status < 502) return { error: "Something went wrong in the demo. Its terminal may say what." };
      } catch {
        // Said below.
      }
      wait(asker, { text: "No connection to the demo. Trying again…" });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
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
      if (reply.slots) slots = { ...reply.slots, needs: reply.needs };
      if (reply.slots) viewer.answered();
      wait(page, reply.progress);
    }
    asking = false;
  }

  // A download is of the state at its click, whatever is changed while it is made.
  async function act(verb, of) {
    const [asker, asked] = [token(), question()];
    let reply = { progress: { text: "Working…" } };
    for (notice = ""; reply.progress; reply = await ask(`do/${verb}`, asker, asked, of)) wait(asker, reply.progress);
    notice = reply.error ?? "";
    if (reply.file) Object.assign(document.createElement("a"), { href: reply.file, download: "" }).click();
    else refresh();
    wait(asker, null);
  }

  function send(file, who, text) {
    return new Promise((resolve, reject) => {
      const limit = window.gradio_config.max_file_size, request = new XMLHttpRequest();
      if (file.size > limit) return reject(`It is above the limit of ${limit / 2 ** 20} MB (--max-upload-mb).`);
      wait(who, { text });
      request.open("PUT", `demo/upload?${new URLSearchParams({ name: file.name })}`);
      request.responseType = "json";
      request.upload.onprogress = ({ loaded, total }) => wait(who, { text, done: loaded, total });
      request.onloadend = () => request.status === 200 ? resolve(request.response)
        : reject(request.response?.detail ?? "It is a folder, or the connection was lost. Reload this page if that stays so.");
      request.send(file);
    });
  }

  async function add(box, files) {
    const many = box === "photos", mine = (sending[box] = token()), refused = [], added = [];
    for (const [place, file] of (many ? files : files.slice(0, 1)).entries()) {
      const text = `Sending ${file.name}${many ? ` (${place + 1} of ${files.length})` : ""}…`;
      await send(file, mine, text).then((upload) => added.push(upload), (why) => refused.push(`${file.name} was not added. ${why}`));
    }
    const isNew = (upload) => !state.album.some(({ entry, name }) => entry === upload.entry && name === upload.name);
    if (many) change({ album: [...state.album, ...added.filter(isNew)] });
    else if (added.length && sending[box] === mine) change({ [box]: added[0] });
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
    if (!root) return;
    const view = state.tab === "photo" || state.view === "heatmap" ? state.view : "compare";
    Object.assign(root.dataset, { tab: state.tab, showing: slots.pictures ? view : "" });
    for (const slot of all("[data-slot]")) {
      const html = slots[slot.dataset.slot] ?? "";
      if (painted.get(slot) !== html) slot.innerHTML = html;
      painted.set(slot, html);
    }
    if (focused && document.activeElement === document.body) document.getElementById(focused)?.focus({ preventScroll: true });
    for (const label of all("[data-name]")) label.textContent = state[label.dataset.name]?.name ?? "";
    for (const button of all("[data-view]")) button.ariaPressed = button.dataset.view === view;
    for (const button of all("[data-do=start]")) button.disabled = "photos" in sending || Boolean(answer.progress);
    for (const field of all("#tools :is([name=layer], [name=opacity])")) field.value = state[field.name];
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
    edit: (name, button) => edit({ [name]: JSON.parse(button.value) }),
    undo: (count) => edit({ strokes: edits().strokes.slice(0, -count) }),
    go: (id) => viewer.go(id),
    switch: (name) => document.querySelector(`#${name} input:not(:checked)`)?.click(),
    remove: (which) => change({ album: state.album.filter(({ entry, name }) => which && which !== `${entry}/${name}`) }),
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
    }).then(() => new Promise((resolve) => setTimeout(resolve)));
  });
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("#page button");
    if (target.id === "notice") [notice, target.hidden] = ["", true];
    for (const [name, value] of Object.entries(button?.dataset ?? {})) clicks[name]?.(value, button);
  });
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
    state, change, draw,
    addStroke: (stroke) => edit({ strokes: [...edits().strokes, stroke] }),
    select: (tab) => void (touched && change({ tab })),
    show: (view) => void (state.tab === "photo" && change({ view })),
    set: (names, values) => void (opened && change({ controls: named(names, values) })),
    // After a reload, the panel gets back what it held, unless the demo now has other weights.
    open(names, values, weights) {
      state.controls = { ...named(names, values), ...(weights.includes(state.controls?.weights) && state.controls) };
      opened = true;
      refresh();
      return names.map((name) => state.controls[name]);
    },
  };
})();
