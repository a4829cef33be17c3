// Neuroglancer's own bindings repeat while a key is held, take no notice of what is drawn, and go by a key's place
// on a US keyboard. This sends each press of a letter once, and only when the picture is there.
const KEYS = ["y", "n", "d", "u", "k", "b", "o"];

let drawn; // The title of the picture. It stays drawn while further slices load.

function isDrawn() {
  if (!viewer.layerManager.managedLayers.length || viewer.isReady()) drawn = viewer.title.value;
  return drawn === viewer.title.value;
}

function letter({ key, code }) {
  return (/^[a-z]$/i.test(key) ? key : code.replace("Key", "")).toLowerCase(); // Other scripts go by the place.
}

function pressed(event) {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox], [type=range])");
  if (!KEYS.includes(letter(event)) || isTyping || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat && isDrawn()) viewer.element.dispatchEvent(new CustomEvent(`action:${letter(event)}`));
}

addEventListener("keydown", pressed, { capture: true });
viewer.display.updateFinished.add(isDrawn);
