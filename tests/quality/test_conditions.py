"""Diagnostics give the condition that is in the way, and are folded for a reader."""

import narrative_assets as na
from narrative_assets.storyworld.diagnostics import Findings, folded
from tests import stories as s
from tests.storyworld.test_drafts import choice, draft, scene


def messages(verdict):
    return {(found.code, found.path): found.message for found in verdict.diagnostics}


def test_a_dead_option_and_the_ending_behind_it_give_the_gate(samples):
    said = messages(na.judge((samples / "gate-never-opens.json").read_bytes()))
    gate = "`idris.False_Honest.mara >= 0.95`"
    assert said["gate-never-opens", "$.encounters[4].options[2]"].endswith(f"never opens; it needs {gate}")
    assert said["unreachable-encounter", "$.encounters[7]"].endswith(f"the way there needs {gate}")


def test_a_draft_is_quoted_and_told_what_the_compiler_left_out():
    outcomes = choice({"when": "not seen a"}, {"when": "bob.Warm > 0.1", "next": "far"}, {"effects": ["set key"]})
    first = scene("a", outcomes, choice({}, gate="key and not key"), text="{if key}A{else}B{end}")
    said = messages(s.judge(draft(first, scene("shut", gate="ann.Warm>0.5"), scene("far"), scene("end"))))
    assert said["unreachable-encounter", "$.scenes[1]"].endswith("its gate is `ann.Warm>0.5`")
    assert said["unreachable-encounter", "$.scenes[2]"].endswith("the way there needs `bob.Warm > 0.1`")
    assert "left out, since 'key and not key'" in said["gate-never-opens", "$.scenes[0].choices[1]"]
    assert "left out, since 'not seen a'" in said["reaction-never-wins", "$.scenes[0].choices[0].outcomes[0]"]


def test_folding_keeps_every_error_and_counts_the_warnings_that_it_hides():
    findings = Findings()
    for n in range(6):
        findings.add("unread-effect", ("w", n), f"warning {n}")
        findings.add("broken-link", ("e", n), f"error {n}")
    listed = findings.diagnostics()
    shown = folded([*listed[6:], *listed[:6], listed[0]])
    assert [(found.message, found.count) for found in shown] == [
        ("error 0", 2),
        *((f"error {n}", 1) for n in range(1, 6)),
        *((f"warning {n}", 1) for n in range(3)),
        ("more of the same kind", 3),
    ]
    assert shown[-1].paths == ("$.w[3]", "$.w[4]", "$.w[5]")
