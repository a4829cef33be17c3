const find = (selector) => document.querySelector(selector);

const DOUBLE_CLICK_MS = 500;

let person;            // The name, and whether they label or rate.
let state;             // The server's latest reply.
let lesson = null;     // In practice: the question's place, and the answer given. The server never hears of these.
let hasJustPractised = false; // Whether this tab's last answer was the last of a practice.
let isReady = false;   // Whether the question on the screen can be seen, and waits for an answer.
let ownAnswers = null; // This tab's tokens, for Undo. Null until it has answered.
let queue = Promise.resolve();
const practised = new Set(); // The tasks whose practice was finished or skipped.

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function complain(text) {
  find("#error span").textContent = text;
  find("#error").hidden = !text;
  find("#retry").hidden = !state;
}

// One after another, so that an Undo right after an answer waits for that answer.
function inTurn(work) {
  isReady = false;
  queue = queue.then(work).catch((error) => complain(`That did not go through: ${error.message}.`));
}

async function send(action, more) {
  const body = JSON.stringify({ action, ...person, token: state?.token, task: state?.task, ...more });
  const response = await fetch("/", { method: "POST", headers: { "Content-Type": "application/json" }, body }).catch(() => {
    throw new Error("the page's server does not answer. If it has stopped, start it again");
  });
  const reply = await response.json();
  if (reply.error) throw new Error(reply.error);
  if (reply.task !== state?.task || action !== "open") {
    lesson = null;
    hasJustPractised = false;
  }
  state = reply;
  if (state.is_changed && action === "undo") practised.add(state.task);
  const isNewTask = !state.tasks.find((each) => each.task === state.task)?.done && !practised.has(state.task);
  if (isNewTask && !state.is_revisit && state.practice?.length) lesson ??= { place: 0 };
}

function step(action, more) {
  inTurn(async () => {
    await send(action, more);
    await show();
  });
}

function answer(value) {
  if (!isReady || lesson?.given) return;
  if (lesson) return inTurn(() => practise({ place: lesson.place, given: value }));
  const token = state.token;
  inTurn(async () => {
    await send("answer", { answer: value, token });
    ownAnswers ??= [];
    if (state.is_changed) ownAnswers.push(token);
    await show();
  });
}

function undo() {
  inTurn(async () => {
    if (lesson || hasJustPractised) return undoPractice();
    await send("undo", { undone: ownAnswers ? ownAnswers.at(-1) ?? "" : null });
    ownAnswers?.pop();
    await show();
  });
}

// It stops at the first practice question, and so never reaches a real answer.
function undoPractice() {
  const place = !lesson ? state.practice.length - 1 : lesson.given ? lesson.place : lesson.place - 1;
  if (place < 0) return practise(lesson, "There is no practice answer to undo. To take back a real one, skip the practice first.");
  return practise({ place }, "Took back your practice answer.");
}

// Shows that step of the practice, or with null ends it.
function practise(wanted, remark = "") {
  lesson = wanted;
  hasJustPractised = false;
  if (!lesson) practised.add(state.task);
  state.notice = lesson ? remark : "Practice is over. From here on your answers count, and you are not told which are right.";
  return show();
}

function next() {
  if (!isReady || !lesson?.given) return;
  const place = lesson.place + 1;
  inTurn(async () => {
    await practise(place < state.practice.length ? { place } : null);
    hasJustPractised = !lesson;
  });
}

const skip = () => (lesson ? inTurn(() => practise(null)) : step("skip"));
const zoom = () => find("#options").classList.toggle("zoomed");

async function show() {
  const shown = lesson ? state.practice[lesson.place] : state;
  const options = (shown.options ?? []).map(option);
  const images = options.flatMap((each) => [...each.querySelectorAll("img")]);
  const loaded = await Promise.allSettled(images.map((image) => image.decode()));
  isReady = loaded.every((result) => result.status === "fulfilled");
  complain(isReady ? "" : "Your answers are saved, but a picture of this question did not load, so it cannot be answered yet.");
  find("#options").replaceChildren(...options);
  if (!lesson?.given) scrollTo(0, 0);
  showProgress();
  showQuestion(shown);
  showControls(shown);
}

function option({ pictures, slices }, index, all) {
  const title = all.length > 1 ? [make("b", {}, `Option ${index + 1}`)] : [];
  const figures = [...pictures.map((each) => picture(each, "shape")), ...slices.map((each) => picture(each, "slice"))];
  return make("div", { className: "option" }, ...title, ...figures);
}

function picture({ key, caption }, className) {
  const image = make("img", { src: `/pictures/${key}`, alt: caption });
  return make("figure", { className }, make("button", { onclick: () => enlarge(image) }, image), make("figcaption", {}, caption));
}

// It fills the window. Where that would hardly be larger, it runs past the edges, and opens at its middle.
function enlarge(image) {
  const dialog = find("dialog"), large = image.cloneNode(), ratio = image.naturalWidth / image.naturalHeight;
  find("dialog img").replaceWith(large);
  dialog.showModal();
  const whole = Math.min(dialog.clientWidth, dialog.clientHeight * ratio);
  large.width = whole > 1.4 * image.width ? whole : Math.max(dialog.clientWidth, image.naturalWidth);
  large.height = large.width / ratio;
  dialog.scrollTo((large.width - dialog.clientWidth) / 2, (large.height - dialog.clientHeight) / 2);
}

function showProgress() {
  showOnly("main");
  find("#who").textContent = `${person.rater} · ${lesson ? "practice" : person.is_labelling ? "labelling" : "rating"}`;
  find("#task").replaceChildren(...state.tasks.map(({ task, question, done, total }) =>
    make("option", { value: task, selected: task === state.task, disabled: done === total }, `${question} (${done} of ${total})`)));
  find("#mark").textContent = state.mark;
  find("#count").textContent = `${state.done} of ${state.total}`;
  Object.assign(find("progress"), { max: state.total || 1, value: state.done });
}

function showQuestion(shown) {
  const ending = state.total ? "All answered. Thank you! The study's next report will have your results." : "There is nothing to answer here.";
  const where = state.task === "segment-type" ? "" : "The place in question is in the middle. ";
  find("#question").textContent = shown.question ?? ending;
  find("#background").textContent = shown.background ?? "";
  find("#hints").replaceChildren(...(shown.hints ?? []).map((hint) => make("li", {}, hint)));
  find("#views").textContent = `${where}Click a picture to enlarge it.`;
  find("#text").textContent = state.text ?? "";
  find("aside").hidden = !state.task;
}

function notice(shown) {
  if (!lesson) return state.notice || (state.is_revisit ? "You were unsure of this one. A new answer replaces that." : "");
  const place = `Practice ${lesson.place + 1} of ${state.practice.length}.`;
  if (!lesson.given) return `${place} ${state.notice || "Try it: this one does not count."}`;
  const right = shown.answers.find((each) => each.value === shown.right);
  return `${place} ${lesson.given === right.value ? "Right." : "Not quite."} The answer is: ${right.words}.`;
}

function showControls(shown) {
  const isMarked = Boolean(lesson?.given);
  find("#answers").replaceChildren(...(shown.answers ?? []).map(({ key, words, value }) => {
    const className = isMarked && value === shown.right ? "right" : "";
    return make("button", { name: key, className, disabled: !isReady || isMarked, onclick: () => answer(value) }, make("kbd", {}, key), words);
  }));
  find("#notice").textContent = notice(shown);
  find("#skip span").textContent = lesson ? "Skip practice" : "Skip";
  find("#revisit").textContent = `Revisit ${state.unsure} unsure`;
  find("#skip").hidden = find("#zoom").hidden = !state.task;
  find("#next").hidden = !isMarked;
  find("#practise").hidden = Boolean(lesson) || !state.practice?.length;
  find("#revisit").hidden = !state.unsure || state.is_revisit;
}

function showOnly(part) {
  for (const selector of ["#start", "#known", "main"]) find(selector).hidden = selector !== part;
}

find("#start").onsubmit = (event) => {
  event.preventDefault();
  person = { rater: find("#name").value.trim(), is_labelling: event.submitter?.id === "label" };
  inTurn(async () => {
    await send("open");
    if (!state.done) return show();
    complain("");
    find("#known p").textContent = `Someone called ${person.rater} has given ${state.done} of ${state.total} answers here. Is that you?`;
    showOnly("#known");
    find("#resume").focus();
  });
};
find("#resume").onclick = () => inTurn(show);
find("#rename").onclick = () => location.reload();
find("#retry").onclick = () => step("open");
find("#task").onchange = (event) => { step("open", { task: event.target.value, token: "" }); event.target.blur(); };
find("#undo").onclick = undo;
find("#skip").onclick = skip;
find("#zoom").onclick = zoom;
find("#next").onclick = next;
find("#practise").onclick = () => inTurn(() => practise({ place: 0 }));
find("#revisit").onclick = () => step("revisit");
find("dialog").onclick = () => find("dialog").close();

// The second click of a double click would press whatever has come under it. Not every touch screen counts its taps.
addEventListener("click", (event) => {
  if (!event.detail || !event.target.closest("button, dialog")) return;
  if (event.detail > 1) return event.stopPropagation();
  document.body.classList.add("clicked");
  setTimeout(() => document.body.classList.remove("clicked"), DOUBLE_CLICK_MS);
  event.target.closest("main button")?.blur(); // Or Space would press it again.
}, { capture: true });

document.onkeydown = (event) => {
  if (find("main").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const chosen = [...find("#answers").children].find((button) => button.name === key);
  const enter = lesson?.given && !event.target.closest("button:enabled, summary") && next;
  const action = chosen ? () => chosen.click() : { u: undo, backspace: undo, s: skip, z: zoom, enter }[key];
  if (!action) return;
  event.preventDefault();
  find("dialog").close();
  action();
};
