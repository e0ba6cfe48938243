from fvtoolkit.matching import strips
from fvtoolkit.pipeline.rehearsal import rehearse
from fvtoolkit.registry import create_method


def test_a_rehearsal_compiles_the_matcher_for_the_types_of_real_templates(fingers):
    rehearse(["veinmap"])
    compiled, method = list(strips._score_placements.signatures), create_method("veinmap")
    method.score(*[method.extract_many(fingers[0])] * 2)
    assert compiled and strips._score_placements.signatures == compiled
