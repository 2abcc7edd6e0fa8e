"""The eras agree with what TensorFlow's real configure scripts read and write."""

import pytest

from tests.support.configure_scripts import RELEASES, outline
from tfrecipe.build.kinds.tf_configure import Configuration
from tfrecipe.catalog.eras import eras, read_checkout, require_buildable, require_release_features, series_of
from tfrecipe.errors import InputError


def checkout_of(version, folder):
    (folder / "tools").mkdir()
    for name, text in outline(RELEASES[version]).items():
        (folder / name).write_text(text)
    return read_checkout(folder)


@pytest.mark.parametrize("version", RELEASES)
def test_each_release_is_asked_and_read_back_as_its_script_demands(version, tmp_path):
    release, checkout = RELEASES[version], checkout_of(version, tmp_path)
    reads = set(release["reads"])
    assert set(checkout.asked) == {name for name, f in eras().features.items() if reads & set(f.variables)}
    assert checkout.era.written in release["writes"]
    assert checkout.era.always_written
    if "NCCL_INSTALL_PATH" in reads:
        assert "NCCL_INSTALL_PATH" in checkout.era.recorded
    series = series_of(version)
    assert set(series.features) == {*checkout.asked, *checkout.configs}
    assert series.built_in == checkout.era.built_in


@pytest.mark.parametrize(("version", "answer"), [("1.5.0", None), ("1.5.1", None), ("1.8.0", "0")])
def test_1_5_gets_no_answer_about_android_because_it_takes_any_for_a_yes(version, answer, tmp_path):
    answers = Configuration.of(checkout_of(version, tmp_path), {}, {}, {}).answers
    assert answers.get("TF_SET_ANDROID_WORKSPACE") == answer


@pytest.mark.parametrize(
    ("version", "feature", "value"),
    [
        ("1.12.0", "hdfs", True),
        ("1.13.1", "jemalloc", False),
        ("1.5.1", "kafka", False),
        ("0.12.1", "xla", False),
    ],
)
def test_a_feature_that_cannot_be_switched_may_only_be_stated_as_it_is(version, feature, value, tmp_path):
    checkout = checkout_of(version, tmp_path)
    for check, subject in ((require_buildable, checkout), (require_release_features, version)):
        check("tensorflow", subject, {feature: value})
        with pytest.raises(InputError) as caught:
            check("tensorflow", subject, {feature: not value})
        assert caught.value.code == "no-feature"


@pytest.mark.parametrize(
    ("version", "text"),
    [
        ("1.0.1", "WITH_GCP_SUPPORT = False\nWITH_HDFS_SUPPORT = True\n"),
        ("1.1.0rc0", "build --define with_hdfs_support=true\n"),
    ],
)
def test_the_features_of_the_early_shell_scripts_are_read_back(version, text, tmp_path):
    checkout = checkout_of(version, tmp_path)
    (written := tmp_path / checkout.era.written).parent.mkdir(parents=True, exist_ok=True)
    written.write_text(text)
    for stated, count in (({"hdfs": True}, 0), ({"gcp": True}, 2)):
        configuration = Configuration.of(checkout, stated, {}, {"with_cuda": "0"})
        assert len(list(configuration.differences(tmp_path))) == count
