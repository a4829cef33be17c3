const find = (selector) => document.querySelector(selector);

let person;            // The name, and whether they label or rate.
let state;             // The server's latest reply.
let lesson = [];       // The practice questions that are left. The server never hears of their answers.
let feedback = "";     // On a practice answer.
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
  const response = await fetch("/", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const reply = await response.json();
  if (reply.error) throw new Error(reply.error);
  state = reply;
  lesson = [];
  feedback = "";
}

function step(action, more) {
  inTurn(async () => {
    await send(action, more);
    await show();
  });
}

function answer(value) {
  if (!isReady || feedback) return;
  if (lesson.length) return inTurn(() => mark(value));
  const token = state.token;
  inTurn(async () => {
    await send("answer", { answer: value, token });
    ownAnswers ??= [];
    if (!state.notice) ownAnswers.push(token);
    await show();
  });
}

function mark(value) {
  const right = lesson[0].answers.find((each) => each.value === lesson[0].right);
  feedback = `${value === right.value ? "Right." : "Not quite."} The answer is: ${right.words}.`;
  return show();
}

function undo() {
  inTurn(async () => {
    await send("undo", { undone: ownAnswers ? ownAnswers.at(-1) ?? "" : null });
    ownAnswers?.pop();
    practised.add(state.task);
    await show();
  });
}

function practise(questions) {
  inTurn(() => {
    lesson = questions;
    feedback = "";
    if (!lesson.length) practised.add(state.task);
    state.notice = lesson.length ? "" : "Practice is over. From here on your answers count, and you are not told which are right.";
    return show();
  });
}

const skip = () => (lesson.length ? practise([]) : step("skip"));
const zoom = () => find("#options").classList.toggle("zoomed");

async function show() {
  const task = state.tasks.find((each) => each.task === state.task);
  if (task && !task.done && !practised.has(task.task) && !lesson.length) lesson = state.practice;
  const shown = lesson[0] ?? state;
  const options = (shown.options ?? []).map(option);
  const images = options.flatMap((each) => [...each.querySelectorAll("img")]);
  const loaded = await Promise.allSettled(images.map((image) => image.decode()));
  isReady = loaded.every((result) => result.status === "fulfilled");
  complain(isReady ? "" : "Your answers are saved, but a picture of this question did not load, so it cannot be answered yet.");
  find("#options").replaceChildren(...options);
  showProgress();
  showQuestion(shown);
}

function option(pictures, index, all) {
  const title = all.length > 1 ? [make("b", {}, `Option ${index + 1}`)] : [];
  return make("div", { className: "option" }, ...title, ...pictures.map(({ view, key }) => {
    const image = make("img", { src: `/pictures/${key}`, alt: `${view} view`, onclick: () => enlarge(image.src) });
    return make("figure", {}, make("div", {}, image), make("figcaption", {}, `From the ${view}`));
  }));
}

function enlarge(src) {
  find("dialog img").src = src;
  find("dialog").showModal();
}

function showProgress() {
  showOnly("main");
  find("#who").textContent = `${person.rater} · ${lesson.length ? "practice" : person.is_labelling ? "labelling" : "rating"}`;
  find("#task").replaceChildren(...state.tasks.map(({ task, question, done, total }) =>
    make("option", { value: task, selected: task === state.task, disabled: done === total }, `${question} (${done} of ${total})`)));
  find("#mark").textContent = state.mark;
  find("#count").textContent = `${state.done} of ${state.total}`;
  Object.assign(find("progress"), { max: state.total || 1, value: state.done });
}

function showQuestion(shown) {
  const ending = state.total ? "All answered. Thank you! Run make report to see the results." : "There is nothing to answer here.";
  const place = lesson.length && `Practice ${state.practice.length - lesson.length + 1} of ${state.practice.length}`;
  const where = state.task === "segment-type" ? "" : " The place in question is in the middle.";
  find("#question").textContent = shown.question ?? ending;
  find("#notice").textContent = place ? `${place}. ${feedback || "Try it: this one does not count."}` : state.notice;
  find("#background").textContent = shown.background ?? "";
  find("#hints").replaceChildren(...(shown.hints ?? []).map((hint) => make("li", {}, hint)));
  find("#views").textContent = `Each row is one scene, seen from three sides.${where} Click a picture to enlarge it.`;
  find("#text").textContent = state.text ?? "";
  find("#skip span").textContent = lesson.length ? "Skip practice" : "Skip";
  find("#revisit").textContent = `Revisit ${state.unsure} unsure`;
  const absent = { aside: !state.task, "#skip": !state.task, "#zoom": !state.task, "#revisit": !state.unsure, "#practise": lesson.length || !state.practice?.length };
  for (const [selector, isAbsent] of Object.entries(absent)) find(selector).hidden = Boolean(isAbsent);
  const next = { key: "enter", words: "Next", action: () => practise(lesson.slice(1)) };
  const choices = feedback ? [next] : (shown.answers ?? []).map((each) => ({ ...each, action: () => answer(each.value) }));
  find("#answers").replaceChildren(...choices.map(({ key, words, action }) =>
    make("button", { name: key, disabled: !isReady, onclick: action }, make("kbd", {}, key), words)));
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
find("#task").onchange = (event) => { step("open", { task: event.target.value }); event.target.blur(); };
find("#undo").onclick = undo;
find("#skip").onclick = skip;
find("#zoom").onclick = zoom;
find("#practise").onclick = () => practise(state.practice);
find("#revisit").onclick = () => step("revisit");
find("dialog").onclick = () => find("dialog").close();

// A button that kept the focus after a click would be pressed again by Space.
find("main").onclick = (event) => { if (event.detail) event.target.closest("button")?.blur(); };

document.onkeydown = (event) => {
  if (find("main").hidden || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const chosen = [...find("#answers").children].find((button) => button.name === key);
  const action = chosen ? () => isReady && chosen.click() : { u: undo, backspace: undo, s: skip, z: zoom }[key];
  if (!action) return;
  event.preventDefault();
  find("dialog").close();
  action();
};
