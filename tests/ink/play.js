// Plays ink in inkjs. Each line of stdin is {source, variables, plays}, where a play lists the numbers of its choices.
// Each line of stdout is {faults, tags, plays}, where a play lists its turns.
//
// Usage: node play.js INKJS_FOLDER [--float32]
const { Compiler, Story } = require(require("path").resolve(process.argv[2], "dist", "ink-full.js"));

if (process.argv.includes("--float32")) {
  // Rounds each constant and result as a runtime with 32-bit floats does. All numbers pass through this stack.
  const state = Object.getPrototypeOf(new Compiler("A").Compile().state);
  const push = state.PushEvaluationStack;
  state.PushEvaluationStack = function (item) {
    if (typeof item?.value === "number") item.value = Math.fround(item.value);
    push.call(this, item);
  };
}

function turn(story, variables) {
  let text = "";
  const tags = [];
  while (story.canContinue) {
    text += story.Continue();
    tags.push(...story.currentTags);
  }
  const choices = story.currentChoices.map((choice) => choice.text);
  return { text, tags, choices, values: variables.map((name) => story.variablesState.$(name)) };
}

function play(story, variables, choices) {
  story.ResetState();
  const turns = [turn(story, variables)];
  for (const choice of choices) {
    if (choice >= story.currentChoices.length) break;
    story.ChooseChoiceIndex(choice);
    turns.push(turn(story, variables));
  }
  return turns;
}

function run({ source, variables, plays }) {
  const faults = [];
  const errorHandler = (message) => faults.push(message);
  try {
    // A game ships the compiled JSON, so the plays are of that, and not of the compiler's own objects.
    const story = new Story(new Compiler(source, { errorHandler }).Compile().ToJson());
    story.onError = errorHandler;
    return { faults, tags: story.globalTags, plays: plays.map((choices) => play(story, variables, choices)) };
  } catch (error) {
    return { faults: [...faults, String(error)], tags: [], plays: [] };
  }
}

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(run(JSON.parse(line)))));
