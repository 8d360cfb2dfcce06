// Makes elements, and brings the page up to date with them. A string only ever becomes a text node or an attribute.

const byId = (id) => document.getElementById(id);

/** Leaves out what a condition has turned into `false`, `null` or nothing. */
const present = (items) => items.flat(Infinity).filter((item) => item || item === 0);

function fill(node, { onclick = null, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.onclick = onclick;
  node.append(...present(children));
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Makes `parent` hold `children`. Nodes that are there already stay, so that focus and selected text do too. */
function show(parent, ...children) {
  const focused = document.activeElement;
  const section = focused.closest("section");
  updateChildren(parent, [...html("div", {}, children).childNodes]);
  if (!focused.isConnected) section?.querySelector("h2")?.focus({ preventScroll: true });
}

/** A node is matched to its new form by its `data-key`, or else by its tag and position. */
function updateChildren(parent, wanted) {
  const keyOf = (node, index) => node.dataset?.key ?? `${node.nodeName} ${index}`;
  const old = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  const nodes = wanted.map((node, index) => {
    const kept = old.get(keyOf(node, index));
    old.delete(keyOf(node, index));
    return kept ? update(kept, node) : node;
  });
  const staying = new Set(nodes);
  [...parent.childNodes].filter((node) => !staying.has(node)).forEach((node) => node.remove());

  // A node that is moved loses the focus, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, wanted) {
  if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  node.getAttributeNames().filter((name) => !wanted.hasAttribute(name)).forEach((name) => node.removeAttribute(name));
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = wanted.onclick;
  updateChildren(node, [...wanted.childNodes]);
  return node;
}

