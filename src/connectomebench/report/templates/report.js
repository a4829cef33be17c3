const byId = (id) => document.getElementById(id);

function filterGallery() {
  const task = byId("task").value, solver = byId("solver").value, mistakes = byId("mistakes").checked;
  const cards = [...document.querySelectorAll("#gallery article")];
  for (const card of cards) {
    const rows = [...card.querySelectorAll("li")];
    for (const row of rows) row.hidden = solver !== "" && row.dataset.solver !== solver;
    const matches = rows.some((row) => !row.hidden && (!mistakes || row.classList.contains("wrong")));
    card.hidden = (task !== "" && card.dataset.task !== task) || ((solver !== "" || mistakes) && !matches);
  }
  byId("shown").textContent = `${cards.filter((card) => !card.hidden).length} of ${cards.length} items`;
}

function showDifferences(pairs) {
  const first = byId("first").value, second = byId("second").value, body = byId("differences");
  body.replaceChildren();
  for (const [one, other, task, dataset, n, agreement, value, low, high] of pairs) {
    const sign = one === first && other === second ? 1 : one === second && other === first ? -1 : 0;
    if (!sign) continue;
    const [change, ...ends] = (sign > 0 ? [value, low, high] : [value, high, low]).map((x) => (sign * x).toFixed(3));
    const row = body.insertRow();
    for (const text of [task, dataset, n, low ? `${change} (${ends.join(", ")})` : change, agreement]) {
      row.insertCell().textContent = text;
    }
  }
  if (!body.rows.length) body.insertRow().insertCell().textContent = "Choose two that share items.";
}

function whenChanged(section, update) {
  if (!byId(section)) return;
  byId(section).addEventListener("change", update);
  update();
}

whenChanged("gallery", filterGallery);
whenChanged("pairs", () => showDifferences(JSON.parse(byId("pair-data").textContent)));
