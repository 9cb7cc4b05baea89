// hx-swap="morph" changes only what differs, so focus, scroll, selected text, typing and open menus all survive.

// The browser or a script set these, so the server's markup knows nothing of them.
const LOCAL_ATTRIBUTES = new Set(["style", "open", "popovertarget"]);

function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const value = node.matches("[type=checkbox], [type=radio], option") ? node.value : "";
  return [node.nodeName, node.getAttribute("id"), node.getAttribute("name"), value].join(" ");
}

function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    morphText(node, wanted.data);
  } else if (!node.isEqualNode(wanted)) {
    morphAttributes(node, wanted);
    morphChildren(node, wanted);
  }
}

function morphText(node, text) {
  // Appending to a growing log keeps what is selected in it.
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

function morphAttributes(element, wanted) {
  for (const name of element.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !LOCAL_ATTRIBUTES.has(name)) element.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (element.getAttribute(name) !== value && name !== "open") element.setAttribute(name, value);
  }
}

function morphChildren(parent, wanted) {
  const unused = Map.groupBy([...parent.childNodes].filter(isContent), identity);
  const pairs = [...wanted.childNodes].map((child) => [isContent(child) && unused.get(identity(child))?.shift(), child]);
  const kept = new Set(pairs.map(([old]) => old));
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();

  let cursor = parent.firstChild;
  for (const [old, child] of pairs) {
    if (old && old === cursor) cursor = cursor.nextSibling;
    else if (old && parent.moveBefore) parent.moveBefore(old, cursor);
    else parent.insertBefore(old || child, cursor);
    if (old) morph(old, child);
  }
}

// White space between tags is simply replaced. Pairing it up would make real elements move, and lose their focus.
function isContent(node) {
  return node.nodeType === Node.ELEMENT_NODE || node.data.trim() !== "";
}

htmx.defineExtension("morph", {
  isInlineSwap: (style) => style === "morph",
  handleSwap(style, target, fragment) {
    if (style !== "morph") return false;
    const wanted = target.id ? fragment.querySelector(`#${CSS.escape(target.id)}`) : fragment.firstElementChild;
    if (wanted) morph(target, wanted);
    else console.error(`The reply has no element with the id "${target.id}".`);
    htmx.process(target);
    return [target];
  },
});
