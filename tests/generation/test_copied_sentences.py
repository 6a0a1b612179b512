from narrative_assets.generation.passages import usable_text

EARLIER = ['The will is read. Ruben turns to his deputy and asks, "You cannot keep the medal, can you?"']
OWN = "The packer comes no farther than the edge of the crowd, and the singers falter one by one."
COPY = 'Grimly Ruben turns to his deputy and asks, "You cannot keep the medal, can you?"'


def test_a_scene_loses_the_sentences_that_it_copied_from_the_story_so_far():
    assert usable_text("scene", f"{COPY} {OWN} {COPY}", False, EARLIER) == OWN
    assert usable_text("scene", f"{OWN} {COPY}", False) == f"{OWN} {COPY}"


def test_a_scene_that_is_all_copy_is_asked_for_again():
    assert usable_text("scene", f"{COPY} {COPY}", False, EARLIER) is None
