// The server draws the board. This script keeps it fresh, and sends what its buttons say.

const refreshMs = 80;
const noticeMs = 5000;
const gone = "The playground does not answer. What you see is no longer live.";

const board = document.getElementById("board");
const notice = document.getElementById("notice");
let noticeTimer;

function tell(text) {
  notice.textContent = text;
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), noticeMs);
}

// morph makes the children of one element like those of another. It keeps the
// nodes that it can, so that a click, the focus and a selection survive.
function morph(have, want) {
  const wanted = [...want.childNodes];
  wanted.forEach((next, i) => {
    const node = have.childNodes[i];
    if (!node) {
      have.append(next);
    } else if (node.nodeName !== next.nodeName) {
      node.replaceWith(next);
    } else if (node.nodeType !== Node.ELEMENT_NODE) {
      if (node.data !== next.data) node.data = next.data;
    } else if (!node.isEqualNode(next)) {
      copyAttributes(node, next);
      morph(node, next);
    }
  });
  while (have.childNodes.length > wanted.length) have.lastChild.remove();
}

function copyAttributes(node, next) {
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is for the reader to say.
    if (name !== "open" && !next.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

async function refresh() {
  const started = performance.now();
  try {
    const response = await fetch("/board", { signal: AbortSignal.timeout(noticeMs) });
    if (!response.ok) throw new Error(response.statusText);
    const fresh = document.createElement("template");
    fresh.innerHTML = await response.text();
    morph(board, fresh.content);
    board.classList.remove("stale");
    setTimeout(refresh, Math.max(refreshMs - (performance.now() - started), refreshMs / 2));
  } catch {
    board.classList.add("stale");
    tell(gone);
    setTimeout(refresh, 1000);
  }
}

async function send(button) {
  const [method, path] = button.dataset.call.split(" ");
  try {
    const response = await fetch(path, { method, body: button.dataset.body });
    if (!response.ok) tell((await response.json()).error);
  } catch {
    tell(gone);
  }
}

addEventListener("click", (event) => {
  const button = event.target.closest("button[data-call]");
  if (!button) return;
  if (event.detail > 0) button.blur(); // or the space bar would press it again
  send(button);
});

// A key presses the button that has it: in the thing under the pointer, or else
// in the one with the focus, or else among the page's own.
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.key === " " && event.target.closest("button, summary")) return;
  const key = event.key === " " ? "space" : event.key.toLowerCase();
  const scopes = [".target:hover", ".target:focus-within", ".global"];
  const button = scopes
    .map((scope) => board.querySelector(`${scope} button[data-keys~="${CSS.escape(key)}"]`))
    .find(Boolean);
  if (!button) return;
  event.preventDefault();
  if (!button.disabled) send(button);
});

refresh();
