// Whatever a model or a user wrote goes into the page as text, never as HTML.

const RECONNECT_MS = 500;
const [form, status, alert, log, template] = ["form", "[role=status]", "[role=alert]", "[role=log]", "template"]
  .map((selector) => document.querySelector(selector));

let source, reconnecting, unsent;
const replies = new Map();
const approvals = new Map();

const show = {
  started({ text }) {
    clear();
    bubble("user").append(text);
  },
  wrote({ turn, text }) {
    if (!replies.has(turn)) replies.set(turn, bubble("model"));
    replies.get(turn).append(text);
  },
  discarded({ turn }) {
    replies.get(turn)?.remove();
    replies.delete(turn);
  },
  asked({ id, text }) {
    const card = template.content.firstElementChild.cloneNode(true);
    card.querySelector("pre").textContent = text;
    for (const button of card.querySelectorAll("button")) {
      button.onclick = () => put(`${ticketUrl()}/approvals/${id}`, { approved: button.value === "approve" });
    }
    approvals.set(id, log.appendChild(card));
  },
  decided({ id, text }) {
    approvals.get(id).querySelector("footer").textContent = text;
  },
  ended({ text }) {
    source.close();
    status.textContent = text;
    for (const button of log.querySelectorAll("button")) button.disabled = true;
  },
};

function bubble(className) {
  return log.appendChild(Object.assign(document.createElement("p"), { className }));
}

function clear() {
  log.replaceChildren();
  replies.clear();
  approvals.clear();
}

// The ticket is in the address, so that a reload, or a colleague's browser, finds the run again.
function ticketUrl() {
  return `tickets/${location.hash.slice(1)}`;
}

function follow() {
  source = new EventSource(`${ticketUrl()}/events`);
  source.onopen = () => (status.textContent = "Live");
  source.onmessage = ({ data }) => {
    const update = JSON.parse(data);
    show[update.type](update);
  };
  // A browser reconnects by itself, but gives up at a proxy's first 502.
  source.onerror = () => {
    source.close();
    status.textContent = "Reconnecting…";
    reconnecting = setTimeout(follow, RECONNECT_MS);
  };
}

function open() {
  source?.close();
  clearTimeout(reconnecting);
  clear();
  status.textContent = "";
  if (/^#[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(location.hash)) follow();
}

async function put(url, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "PUT", headers, body: JSON.stringify(body) }).catch(() => null);
  const problem = response?.status === 409 ? (await response.json()).detail : "That did not get through. Try again.";
  alert.textContent = response?.ok ? "" : problem;
  return response?.ok;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const message = form.elements.message.value;
  // Sent again under the same ticket, a message that did get through starts no second run.
  if (unsent?.message !== message) unsent = { message, ticket: crypto.randomUUID() };
  const { ticket } = unsent;
  if (await put(`tickets/${ticket}`, { message })) {
    unsent = null;
    location.hash = ticket;
  }
};

addEventListener("hashchange", open);
open();
