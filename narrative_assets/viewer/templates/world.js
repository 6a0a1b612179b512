// The page around a play. Story text only ever becomes text nodes.

const story = JSON.parse(document.getElementById("story").textContent);
const byId = (id) => document.getElementById(id);
const [map, picture] = [byId("map"), byId("picture")];
const nodes = [...picture.querySelectorAll(".node")];
const edges = [...picture.querySelectorAll(".edge")];
let choices = [];
let zoom = 1;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A play is its list of choices, so undoing is playing all but the last again.
function playThrough(chosen) {
  choices = chosen;
  const play = new Play(story);
  const [turns, route] = [[], [play.encounters.indexOf(play.encounter)]];
  const scene = () => (play.encounter ? [
    element("h3", "", play.encounter.title || play.encounter.id), element("p", "prose", play.evaluate(play.encounter.text)),
  ] : []);
  let before = play.values;
  let shown = scene();
  for (const id of choices) {
    turns.push(element("div", "", ...shown));
    const said = play.evaluate(play.open.find((option) => option.id === id).text);
    before = new Map(play.values);
    const reaction = play.choose(id);
    shown = [element("p", "chosen", said || id), element("p", "prose", play.evaluate(reaction.text)), ...scene()];
    route.push(play.encounters.indexOf(play.encounter));
  }
  byId("earlier").hidden = !turns.length;
  byId("turns").replaceChildren(...turns);
  byId("scene").replaceChildren(...shown);
  byId("scene").dataset.encounter = play.encounter?.id ?? "";
  byId("undo").disabled = byId("restart").disabled = !choices.length;
  showOptions(play);
  showState(play, before);
  showRoute(route);
}

function showOptions(play) {
  byId("options").replaceChildren(...play.open.map((option) => {
    const button = element("button", "", play.evaluate(option.text) || option.id);
    button.dataset.option = option.id;
    button.addEventListener("click", () => advance([...choices, option.id]));
    return element("li", "", button);
  }));
  const stop = !play.encounter ? "The End. Nothing more can be selected."
    : play.encounter.options.length ? "Stuck: no option is open." : "The End.";
  byId("stop").textContent = play.open.length ? "" : stop;
}

function showState(play, before) {
  const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(2);
  const people = new Map();
  for (const [cell, first, who, what] of story.cells) {
    const value = play.values.get(keyOf(cell));
    if (value === first && value === 0 && !byId("zeros").checked) continue;
    const [bar, change] = [element("i", value < 0 ? "below" : ""), value - before.get(keyOf(cell))];
    bar.style.width = `${50 * Math.min(1, Math.abs(value))}%`;
    const row = element("div", change ? "value changed" : "value", element("span", "", what),
      element("span", "gauge", bar), element("span", "number", signed(value), change ? (change > 0 ? " ▲" : " ▼") : ""));
    people.set(who, [...(people.get(who) ?? []), row]);
  }
  const groups = [...people].map(([who, rows]) => element("div", "", element("h4", "", who), ...rows));
  byId("state").replaceChildren(...(groups.length ? groups : [element("p", "faint", "Every value is 0.")]));
}

function showRoute(route) {
  const ways = new Set(route.slice(1).map((target, place) => `${route[place]} ${target}`));
  nodes.forEach((node, number) => {
    node.classList.toggle("visited", route.includes(number));
    node.classList.toggle("here", number === route.at(-1));
  });
  for (const edge of edges) edge.classList.toggle("visited", ways.has(edge.dataset.way));
  centre(nodes[route.at(-1)]);
}

function centre(node) {
  if (!node) return;
  const [box, frame] = [node.getBoundingClientRect(), map.getBoundingClientRect()];
  map.scrollBy(box.x + box.width / 2 - frame.x - frame.width / 2, box.y + box.height / 2 - frame.y - frame.height / 2);
}

function advance(chosen) {
  playThrough(chosen);
  byId("scene").focus();
}

function setZoom(level) {
  zoom = Math.min(2, Math.max(0.02, level));
  picture.style.width = `${zoom * picture.viewBox.baseVal.width}px`;
  centre(picture.querySelector(".here"));
}

function describe(number) {
  const encounter = readEncounter(story.encounters[number]);
  const play = new Play(story);
  byId("detail").replaceChildren(
    element("strong", "", nodes[number].querySelector("title").textContent),
    element("p", "prose", play.evaluate(encounter.text)),
  );
  for (const edge of edges) edge.classList.toggle("near", edge.dataset.way.split(" ").includes(String(number)));
}

const fitting = () => Math.min(1, (map.clientWidth - 2) / picture.viewBox.baseVal.width);
byId("undo").addEventListener("click", () => advance(choices.slice(0, -1)));
byId("restart").addEventListener("click", () => advance([]));
byId("zeros").addEventListener("change", () => playThrough(choices));
byId("closer").addEventListener("click", () => setZoom(zoom * 1.3));
byId("farther").addEventListener("click", () => setZoom(zoom / 1.3));
byId("whole").addEventListener("click", () => setZoom(Math.min(fitting(), 0.8 * innerHeight / picture.viewBox.baseVal.height)));
document.querySelectorAll("[data-witness]").forEach((button) => {
  button.addEventListener("click", () => advance(story.witnesses[button.dataset.witness]));
});

// The graph is one stop of the Tab key, however large it is. N and P move within it.
let focused = nodes.findIndex((node) => node.classList.contains("start"));
const reading = nodes.map((node, number) => [node.getBBox(), number]).sort(([a], [b]) => a.y - b.y || a.x - b.x).map(([, number]) => number);
nodes.forEach((node, number) => node.addEventListener("click", () => describe(focused = number)));
map.addEventListener("keydown", (event) => {
  const move = { n: 1, p: -1 }[event.key];
  if (!move || event.ctrlKey || event.metaKey || event.altKey) return;
  focused = reading.at((reading.indexOf(focused) + move) % reading.length);
  describe(focused);
  centre(nodes[focused]);
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "u") byId("undo").click();
  else if (/^[1-9]$/.test(event.key)) byId("options").querySelectorAll("button")[event.key - 1]?.click();
});

// Never so small at first that its words cannot be read.
setZoom(Math.max(0.75, fitting()));
playThrough([]);
