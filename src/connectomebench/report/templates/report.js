const byId = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A browser restores menus after Back without telling the page, so the page keeps and restores them itself.
const controls = [...document.querySelectorAll("select, input")];
const property = (control) => (control.type === "checkbox" ? "checked" : "value");
for (const control of controls) control[property(control)] = history.state?.[control.id] ?? control[property(control)];
function remember() {
  history.replaceState(Object.fromEntries(controls.map((control) => [control.id, control[property(control)]])), "");
}
addEventListener("change", remember);
addEventListener("hashchange", remember);

addEventListener("click", ({ target }) => {
  const dialog = document.querySelector("dialog");
  if (dialog.open) return dialog.close();
  if (!target.matches("figure img")) return;
  dialog.firstChild.src = target.src;
  dialog.showModal();
});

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

if (byId("pairs")) {
  byId("pairs").onchange = () => showDifferences(JSON.parse(byId("pair-data").textContent));
  byId("pairs").onchange();
}

