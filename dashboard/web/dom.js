// All content is made here, and a string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// named shows an untrusted name, which may be long or hold characters that reverse the text around it.
export const named = (text) => el("bdi", { class: "name", title: text }, text || "(no name)");

export const bold = (text) => el("b", {}, text);

// listed joins parts with a separator, and leaves out those that are false.
export const listed = (parts, separator) => parts.filter(Boolean).map((part, i) => [i > 0 && separator, part]);

// meter is a bar with a part for each share and its colour.
export function meter(...parts) {
  return el("span", { class: "meter" }, parts.filter(([share]) => share > 0).map(([share, color]) => {
    const filled = el("i", { class: color });
    filled.style.width = `${100 * Math.min(share, 1)}%`;
    return filled;
  }));
}

// show puts children into parent. It reuses the nodes that are there, so that
// selected text, scrolling, a tooltip and the focus outlast a refresh.
export function show(parent, ...children) {
  reconcile(parent, el("div", {}, children));
}

function reconcile(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => {
    const there = old.childNodes[i];
    if (!there) old.append(node);
    else if (there.nodeName !== node.nodeName) there.replaceWith(node);
    else if (node instanceof Element) update(there, node);
    else if (there.data !== node.data) there.data = node.data;
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function update(old, fresh) {
  for (const key of old.getAttributeNames()) if (!fresh.hasAttribute(key)) old.removeAttribute(key);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the policy forbids it as an attribute
    else old.setAttribute(name, value);
  }
  reconcile(old, fresh);
}
