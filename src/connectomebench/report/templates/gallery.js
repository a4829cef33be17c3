const PER_PAGE = 10;
const gallery = JSON.parse(byId("gallery-data").textContent);
let unpacking;

async function unpack() {
  const text = atob(byId("gallery-items").textContent), bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const lines = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  return lines.trimEnd().split("\n").map((line) => {
    const [task, dataset, id, right, link, scenes, said] = JSON.parse(line);
    return { task, dataset, id, right, link, scenes, said };
  });
}

// A tie that includes the right answer earns a share of the credit.
const outcome = (credit) => (credit === 1 ? "right" : credit ? "tie" : "wrong");

async function showGallery() {
  const items = await (unpacking ??= unpack());
  const [task, dataset, solver] = ["task", "dataset", "solver"].map((id) => byId(id).value);
  const outcomes = [byId("mistakes").checked && "wrong", byId("ties").checked && "tie"].filter(Boolean);
  const isChosen = ([who]) => !solver || gallery.solvers[who] === solver;
  const isWanted = (said) => isChosen(said) && (!outcomes.length || outcomes.includes(outcome(said[2])));
  const found = items.filter((item) => (!task || item.task === task) && (!dataset || item.dataset === dataset) && item.said.some(isWanted));
  const pages = Math.max(1, Math.ceil(found.length / PER_PAGE));
  const page = Math.min(Math.max(1, Math.floor(byId("page").value)), pages);
  byId("page").value = page;
  byId("pages").textContent = pages;
  byId("pager").hidden = pages === 1;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  byId("shown").textContent = `${found.length} of ${items.length} items`;
  byId("cards").replaceChildren(...found.slice((page - 1) * PER_PAGE, page * PER_PAGE).map((item) => card(item, isChosen)));
  remember();
}

function card(item, isChosen) {
  const link = item.link.startsWith("https://") ? [", ", make("a", { href: item.link, rel: "noreferrer" }, "open in Neuroglancer")] : [];
  const colours = item.task.startsWith("split") ? "Blue is one segment, and orange the candidate for a join." : "Blue is one segment.";
  return make("article", {},
    make("h4", {}, `${gallery.questions[item.task]} Right answer: ${item.right}`),
    make("small", {}, `${colours} ${item.task}, ${item.dataset}, ${item.id}`, ...link),
    make("ul", {}, ...item.said.filter(isChosen).map(verdict)),
    ...item.scenes.map((scene, n) => views(scene, item.scenes.length > 1 ? `Option ${n + 1}: ` : "")));
}

function views([stem, isSite, slices], option) {
  const captions = gallery.captions[isSite ? "site" : "plain"];
  return make("div", { className: "views" },
    ...gallery.views.map((view, n) => picture(`${stem}-${view}.png`, option + captions[n], "shape")),
    ...slices.map((name, n) => picture(name, option + gallery.captions.slices[n], "slice")));
}

function picture(name, caption, className) {
  const image = enlargeable(make("img", { src: `${gallery.pictures}/${name}`, alt: caption }));
  image.onerror = () => {
    image.onerror = null;
    if (name in gallery.thumbnails) image.src = `data:image/webp;base64,${gallery.thumbnails[name]}`;
    else image.replaceWith(make("small", {}, "This picture lies in the study's work folder, which is not beside this report."));
  };
  return make("figure", { className }, image, make("figcaption", {}, caption));
}

function verdict([who, answer, credit, votes, reply]) {
  const reasoning = reply ? [make("details", {}, make("summary", {}, "Reasoning"), make("pre", {}, reply))] : [];
  return make("li", { className: outcome(credit) }, `${gallery.solvers[who]}: `, make("b", {}, answer), " ", make("small", {}, votes), ...reasoning);
}

function turnTo(page) {
  byId("page").value = page;
  return showGallery();
}

// The pager lies under the cards, so the view and the keyboard go back to the first.
async function readFrom(page) {
  await turnTo(page);
  byId("cards").focus({ preventScroll: true });
  byId("gallery").scrollIntoView();
}

byId("gallery").onchange = ({ target }) => (target.id === "page" ? readFrom(target.value) : turnTo(1));
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).onclick = () => readFrom(Number(byId("page").value) + step);
}
for (const link of document.querySelectorAll("[data-solver] a")) {
  link.onclick = () => {
    for (const [id, value] of Object.entries(link.closest("td").dataset)) byId(id).value = value;
    byId("ties").checked = link.matches(".ties");
    byId("mistakes").checked = !link.matches(".ties");
    turnTo(1);
  };
}
// After the first screen is drawn, since unpacking 100,000 items takes a moment.
addEventListener("load", () => setTimeout(showGallery));
