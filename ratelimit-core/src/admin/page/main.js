// Keeps the page fresh, and connects its forms.

const REFRESH_SECONDS = 3;
const ENTRIES_PER_PAGE = 20;

const lookUp = byId("look-up");
const signIn = byId("sign-in");
let timer;
let isPaused = false;
/** Counts refreshes, so that a slow one cannot draw over a later one. */
let refreshes = 0;

async function refresh() {
  clearTimeout(timer);
  const own = ++refreshes;
  const after = view.cursors.length ? `&after=${encodeURIComponent(view.cursors.at(-1))}` : "";
  const queries = { health: "", rules: "", traffic: "", refused: `?limit=${MANY_REFUSED}`, overrides: `?limit=${ENTRIES_PER_PAGE}${after}` };
  const routes = Object.keys(queries);
  const results = await Promise.allSettled(routes.map((route) => ask(route + queries[route])));
  if (own !== refreshes) return;
  // A hook may pass some routes and not others, and the page then shows what it can.
  if (results.every(({ reason }) => reason instanceof Forbidden)) return askToSignIn();

  routes.forEach((route, index) => {
    answers[route] = results[index].value ?? answers[route];
    errors[route] = results[index].reason;
  });
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, REFRESH_SECONDS * 1000);
  if (!errors.health) byId("updated").textContent = `Updated ${new Date().toLocaleTimeString()}`;
  const hadRules = lookUp.elements.rule.length > 0;
  setSignedIn(true);
  draw();
  if (!hadRules) fitLookUpToRule();
}

function setSignedIn(isSignedIn) {
  signIn.hidden = isSignedIn;
  for (const part of document.querySelectorAll("main, #state, #notices, #updated, #pause")) part.hidden = !isSignedIn;
  byId("sign-out").hidden = !isSignedIn || !authorization.get();
}

function askToSignIn() {
  byId("sign-in-error").textContent = authorization.get() ? "The server did not accept that value." : "";
  authorization.set(null);
  dialog.close();
  setSignedIn(false);
  signIn.elements.authorization.focus();
}

signIn.onsubmit = (event) => {
  event.preventDefault();
  const value = signIn.elements.authorization.value.trim();
  if (!/^[ -~]+$/.test(value)) {
    byId("sign-in-error").textContent = "A header holds only ASCII letters, digits, punctuation and spaces.";
    return;
  }
  authorization.set(value);
  signIn.reset();
  refresh();
};

byId("sign-out").onclick = () => {
  authorization.set(null);
  location.reload();
};

byId("pause").onclick = () => {
  isPaused = !isPaused;
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  if (isPaused) clearTimeout(timer);
  else refresh();
};

// A tab that nobody looks at asks nothing of the server.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden && !isPaused && signIn.hidden) refresh();
});

byId("filter").oninput = drawRules;

const KINDS = { PerIp: "ip", PerUser: "user", PerKey: "key", Global: "caller" };
const EXAMPLES = { ip: "192.0.2.1, or a range to block", user: "alice", key: "The key itself", name: "Alice", caller: "user:sub:alice" };

/** Offers the kind of caller that the chosen rule counts, unless one has been typed already. */
function fitLookUpToRule() {
  const { rule: choice, kind, who, path } = lookUp.elements;
  const rule = ruleNamed(choice.value);
  if (rule && (who.value === "" || who.value === "global")) {
    kind.value = KINDS[rule.scope.value];
    who.value = rule.scope.value === "Global" ? "global" : "";
  }
  who.placeholder = EXAMPLES[kind.value];
  path.parentElement.hidden = !rule?.per_path.value;
}

lookUp.elements.rule.onchange = fitLookUpToRule;
lookUp.elements.kind.onchange = ({ target }) => (lookUp.elements.who.placeholder = EXAMPLES[target.value]);

lookUp.onsubmit = (event) => {
  event.preventDefault();
  const { rule, kind, who, path } = lookUp.elements;
  const target = { rule: rule.value, [kind.value]: who.value.trim() };
  if (!path.parentElement.hidden && path.value) target.path = path.value.trim();
  ({ peek, reset, override, block })[event.submitter?.value ?? "peek"](target);
};

refresh();
