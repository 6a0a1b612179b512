import narrative_assets as na


def test_the_card_has_a_models_settings_and_prompt_but_no_address_or_injected_text(bench, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("A private passage about debt, pride and the mill. " * 20)
    store = na.Store.open(bench.home, progress=False)
    writer = {"model": "m", "base_url": bench.server.url, "temperature": 0.7, "instructions": "End on a ``` note."}
    store.build(1, writer="openai", inject=notes, **writer)
    store.export("sft", tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    system = bench.server.bodies[0]["messages"][0]["content"]
    assert all(words in card for words in ("temperature = 0.7", "injected_files = 1", f"````text\n{system}\n````"))
    assert not any(words in card for words in ("127.0.0.1", "private passage", str(tmp_path)))
