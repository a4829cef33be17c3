const LEGIBLE_PX = 1200;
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

const dialog = make("dialog", { ariaLabel: "The picture, enlarged", onclick: () => dialog.close() });
document.body.append(dialog);

// It fills the window. Where that would hardly be larger, it runs past the edges, and opens at its middle.
function enlarge(image) {
  const large = make("img", { src: image.src, alt: image.alt }), ratio = image.naturalWidth / image.naturalHeight;
  dialog.replaceChildren(make("button", {}, "Close"), large);
  dialog.showModal();
  const whole = Math.min(dialog.clientWidth, dialog.clientHeight * ratio);
  const overflowing = Math.max(dialog.clientWidth, Math.min(3 * image.width, LEGIBLE_PX));
  large.width = whole > 1.4 * image.width ? whole : overflowing;
  large.height = large.width / ratio;
  dialog.scrollTo((large.width - dialog.clientWidth) / 2, (large.height - dialog.clientHeight) / 2);
}

function enlargeable(image) {
  Object.assign(image, { tabIndex: 0, role: "button", onclick: () => enlarge(image) });
  image.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    enlarge(image);
  };
  return image;
}
document.querySelectorAll("figure img").forEach(enlargeable);

// A phone draws no scroll bar, so a box that is too narrow for its table says so.
const overflows = new ResizeObserver((entries) => {
  const boxes = entries.map(({ target }) => target.closest(".scroll"));
  // In the next frame, since the words change the box's size again.
  requestAnimationFrame(() => boxes.forEach((box) => box.classList.toggle("overflows", box.scrollWidth > box.clientWidth)));
});
for (const element of document.querySelectorAll(".scroll, .scroll > table")) overflows.observe(element);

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

