import weakref
from itertools import count, islice

import numpy as np
import pytest
from PIL import Image

from streams import (
    INFINITE,
    UNKNOWN,
    Loader,
    Shuffled,
    Stream,
    combine,
    from_function,
    from_generator,
)
from streams.spec import ragged
from tests.helpers import numbered, plain, plains, rows_of

SPEC = {"features": ((1,), "float32"), "targets": ((), "uint8")}


def examples(stop, log=None):
    log = [] if log is None else log
    log.append("called")
    try:
        for row in count() if stop is None else range(stop):
            yield [row], row % 2
    finally:
        log.append("closed")


def generated(stop, log=None, **options):
    return from_generator(examples, args=(stop, log), spec=SPEC, batch_size=2, **options)


def loaded(elements, **options):
    return list(Loader(from_generator(lambda: elements, **options)))


def simulate(step, rng):
    return rng.normal(size=(4, 2)), np.full(4, step)


def test_examples_are_batched_in_the_declared_dtypes_from_a_fresh_call_each_pass():
    log = []
    loader = Loader(generated(5, log))
    for _ in range(2):
        batches = list(loader)
        assert [batch["targets"].tolist() for batch in batches] == [[0, 1], [0, 1], [0]]
        assert [array.dtype for array in batches[0].values()] == ["float32", "uint8"]
    assert log == ["called", "closed"] * 2


def test_a_length_is_a_number_infinite_or_unknown_and_is_passed_on():
    labeled = Stream(numbered(4), Shuffled(4, 2))
    for declared, steps in [(5, 3), (INFINITE, INFINITE), (UNKNOWN, UNKNOWN)]:
        assert combine(labeled, generated(5, length=declared).map(dict.copy)).length == steps
        assert combine(generated(5, length=declared), labeled).length == 2


def test_unknown_axes_give_ragged_batches_and_text_may_grow():
    spec = {"features": ((None,), "int64"), "word": ((), str)}
    (batch,) = loaded([([1, 2], "a"), ([3, 4], "longer")], spec=spec, batch_size=2)
    assert batch["features"].shape == (2,)
    assert plain(batch) == {"features": [[1, 2], [3, 4]], "word": ["a", "longer"]}
    assert loaded([{"w": "a"}, {"w": "bcd"}], batch_size=2)[0]["w"].tolist() == ["a", "bcd"]


def test_a_reused_buffer_does_not_change_earlier_batches():
    def reusing():
        buffer = np.zeros((2, 1))
        for _ in range(3):
            yield buffer
            buffer += 1

    assert rows_of(list(Loader(from_generator(reusing))), "features") == [0, 0, 1, 1, 2, 2]


def test_a_labeled_generator_continues_across_epochs_and_closes_with_its_loader():
    log = []
    with Loader(combine(generated(None, log), Stream(numbered(4), Shuffled(4, 2)))) as loader:
        assert rows_of([*loader, *loader], "features_labeled") == list(range(8))
        next(iter(loader))
        assert rows_of(loader, "features_labeled") == [12, 13, 14, 15]
        assert log == ["called"]
    assert log == ["called", "closed"]


def test_a_labeled_generator_passes_short_batches_as_they_come():
    loader = Loader(combine(generated(3), Stream(numbered(4), Shuffled(4, 1))))
    assert [len(batch["features_labeled"]) for batch in loader] == [2, 1, 2, 1]


@pytest.mark.parametrize("workers", [0, 1])
def test_leaving_an_epoch_of_unknown_length_forfeits_no_labeled_step(workers):
    log = []
    loader = Loader(combine(generated(None), generated(20, log)), workers=workers)
    for _ in loader:
        break
    assert log == ["called", "closed"]
    batch = next(iter(loader))
    assert (rows_of([batch], "features_labeled"), rows_of([batch])) == ([2, 3], [0, 1])
    assert (loader.step, loader.epoch) == (2, 1)


def test_a_jump_needs_a_known_length_but_a_peek_does_not():
    loader = Loader(generated(5))
    for jump in (loader.seek, loader.batch_at, loader.set_epoch):
        with pytest.raises(ValueError, match="steps_per_epoch"):
            jump(2)
    assert plain(loader.batch_at(0)) == plains(loader)[0]


def test_a_generator_too_short_for_the_state_is_named():
    loader, shorter = Loader(generated(9)), Loader(generated(3))
    list(islice(loader, 3))
    shorter.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="ended after 2 batches"):
        next(iter(shorter))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (([1, 2], 0), r"shape \(1,\) for 'features' of element 1, but found \(2,\)"),
        (([1], 1.7), "uint8 for 'targets' of element 1.*value 1.7"),
        (([1], 300), "value 300"),
        (([1], -1), "value -1"),
        (([1], np.nan), "value nan"),
        (([1e300], 0), "value 1e\\+300"),
        ((np.array([0.1]), 0), "found float64"),
        (([2**24 + 1], 0), "value 16777217"),
        (([1], None), "uint8 for 'targets' of element 1, but found object"),
        (([1], "1"), "found <U1"),
        ({"features": [1]}, "'features', 'targets' in element 1, but found 'features'"),
        (([1], 0, 0), "2 parts"),
    ],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_an_element_that_breaks_the_spec_is_named_after_the_good_ones(bad, message, workers):
    stream = from_generator(lambda: [([0.1], 1.0), bad], spec=SPEC, batch_size=1)
    loop = iter(Loader(stream, workers=workers))
    assert next(loop)["targets"].tolist() == [1]
    with pytest.raises((ValueError, TypeError), match=message):
        next(loop)


@pytest.mark.parametrize(
    ("elements", "options", "message"),
    [
        ([(np.zeros((2, 3)), np.zeros(3))], {}, "differ in their number of rows"),
        ([(np.zeros(3), 1)], {}, "batch_size="),
        ([np.zeros(2)] * 3, {"length": 2}, "yielded more"),
        ([np.zeros(2)] * 3, {"length": 4}, "ended after 3"),
        ([np.zeros(2)], {"spec": {"features": "float32"}}, "a shape and a dtype"),
        ([], {}, "is empty"),
    ],
)
def test_a_generator_that_is_not_as_declared_is_refused(elements, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        loaded(elements, **options)


def test_a_generator_object_is_refused_and_so_is_a_factory_that_reuses_one():
    once = examples(3)
    with pytest.raises(TypeError, match=r"from_generator\(examples\)"):
        from_generator(once)
    loader = Loader(from_generator(lambda: once, spec=SPEC, batch_size=2), steps_per_epoch=5)
    with pytest.raises(ValueError, match="same used-up iterator"):
        list(loader)


def test_whole_batches_that_the_ranks_cannot_share_are_refused():
    with pytest.raises(ValueError, match=r"3 rows doesn't divide among 2"):
        list(Loader(from_generator(lambda: [np.zeros(3)] * 2)).shard(0, 2))
    with pytest.raises(ValueError, match=r"4 rows doesn't divide among 3"):
        Loader(from_function(simulate)).shard(0, 3)


def test_a_function_seeks_at_once_and_differs_by_seed_split_and_side():
    stream = from_function(simulate)
    assert Loader(stream).batch_at(10**9)["targets"].tolist() == [10**9] * 4
    both = Loader(combine(stream, stream)).batch_at(0)
    draws = [both["features_labeled"], both["features_unlabeled"]]
    draws += [
        Loader(stream, **o).batch_at(0)["features"] for o in ({}, {"seed": 1}, {"split": "valid"})
    ]
    assert len({draw.tobytes() for draw in draws}) == 5


def test_a_function_is_held_to_its_batch_size():
    with pytest.raises(ValueError, match="batch_size=3 rows in step 0, but found 4"):
        Loader(from_function(simulate, batch_size=3)).batch_at(0)


@pytest.mark.parametrize(
    ("element", "options"),
    [
        ([np.ones((2, 3)), np.zeros(2)], {}),
        ([np.ones((2, 3)), np.zeros((2, 3))], {}),
        ([np.ones(3), 0], {"batch_size": 2}),
    ],
)
def test_a_pair_in_a_list_is_features_and_targets(element, options):
    batch = loaded([element] * 2, **options)[0]
    assert (batch["features"].tolist(), batch["targets"].any()) == ([[1] * 3] * 2, False)


def test_bytes_and_other_objects_arrive_as_they_were_yielded():
    (batch,) = loaded([{"packed": b"a\0", "notes": {"a": 1}}] * 2, batch_size=2)
    assert batch["packed"].tolist() == [b"a\0"] * 2
    assert [type(note) for note in batch["notes"]] == [dict] * 2
    for dtype, given in [(object, ["a", "bc"]), (str, np.array(["a", "bc"], object))]:
        (batch,) = loaded([{"word": given}], spec={"word": ((), dtype)})
        assert (batch["word"].tolist(), batch["word"].dtype.kind) == (
            ["a", "bc"],
            np.dtype(dtype).kind,
        )


def test_a_single_argument_in_place_of_args_is_refused():
    with pytest.raises(TypeError, match=r"args=\[value\]"):
        from_generator(examples, args="rows.txt")


def test_a_short_batch_padded_to_its_own_width_is_topped_up_from_itself():
    batches = [np.zeros((4, 2)), np.arange(3.0)[:, None]]
    loader = Loader(from_generator(lambda: batches, spec={"features": ((None,), float)}))
    last = [list(loader.shard(rank, 2))[-1] for rank in range(2)]
    assert rows_of(last, "features") == [0, 1, 2, 0]


def raised_in_place(batch):
    batch["features"] += 100
    return batch


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"workers": 1, "processes": "fork"}])
@pytest.mark.parametrize("loop", [iter, Loader.forever])
def test_leaving_every_loop_early_makes_each_labeled_batch_once(options, loop):
    log = []
    labeled = generated(None, log).map(raised_in_place)
    loader = Loader(combine(labeled, generated(100)), **options)
    batches = [batch for _ in range(10) for batch in islice(loop(loader), 3)]
    assert rows_of(batches, "features_labeled") == list(range(100, 160))
    assert log == ["called"]


def test_a_step_that_failed_comes_again_as_it_was_yielded():
    faults = [OSError("once")]

    def fails_once(batch):
        if raised_in_place(batch)["features"][0] == 102 and faults:
            raise faults.pop()
        return batch

    loader = Loader(generated(None).map(fails_once), steps_per_epoch=9)
    with pytest.raises(OSError, match="once"):
        list(loader)
    assert rows_of([next(loader.forever())], "features") == [102, 103]


def test_a_cycling_generator_keeps_no_delivered_batch():
    loader = Loader(combine(generated(7), generated(20)))
    references = [weakref.ref(batch["features_labeled"]) for batch in islice(loader.forever(), 50)]
    assert all(reference() is None for reference in references[:-1])


def shuffling(stop, rng):
    return ({"features": [row]} for row in rng.permutation(stop))


def self_shuffled(**options):
    return from_generator(shuffling, args=[20], batch_size=5, seeded=True, **options)


@pytest.mark.parametrize("options", [{}, {"length": 20}])
def test_a_seeded_generator_resumes_with_the_rows_that_are_left(options):
    loader, resumed = Loader(self_shuffled(**options)), Loader(self_shuffled(**options))
    list(loader)
    before = list(islice(loader, 2))
    resumed.load_state_dict(loader.state_dict())
    assert sorted(rows_of(before + list(resumed), "features")) == list(range(20))


def test_each_pass_seed_split_and_side_has_an_rng_of_its_own():
    both = Loader(combine(self_shuffled(), self_shuffled()))
    epochs = [list(both), list(both)]
    orders = [rows_of(epoch, key) for epoch in epochs for key in epoch[0]]
    valid = Loader(self_shuffled(), split="valid")
    others = [Loader(self_shuffled()), Loader(self_shuffled(), seed=1), valid]
    orders += [rows_of(loader, "features") for loader in others]
    assert len(set(map(tuple, orders))) == 7
    assert rows_of(valid, "features") == orders[-1]


def test_a_state_tells_a_seeded_generator_from_another():
    other = Loader(from_generator(shuffling, args=[20, np.random.default_rng(0)], batch_size=5))
    with pytest.raises(ValueError, match="sampling is"):
        other.load_state_dict(Loader(self_shuffled()).state_dict())


def counted_up(batch):
    for image, note in zip(batch["image"], batch["note"], strict=True):
        image.putpixel((0, 0), image.getpixel((0, 0)) + 1)
        note["seen"].append(1)
    return batch


@pytest.mark.parametrize("kind", ["examples", "batches", "function"])
@pytest.mark.parametrize("workers", [0, 2])
def test_images_and_dicts_that_a_transform_changes_in_place_are_copies(kind, workers):
    rows = {"image": ragged([Image.new("L", (2, 2))] * 2), "note": [{"seen": []}] * 2}
    example = {"image": rows["image"][0, ...], "note": rows["note"][0]}
    stream = {
        "examples": from_generator(lambda: [example] * 2, batch_size=2),
        "batches": from_generator(lambda: [rows]),
        "function": from_function(lambda step, rng: rows),
    }[kind]
    for batch in Loader(stream.map(counted_up), steps_per_epoch=3, workers=workers):
        assert [image.getpixel((0, 0)) for image in batch["image"]] == [1, 1]
        assert batch["note"].tolist() == [{"seen": [1]}] * 2
