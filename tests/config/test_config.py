from pathlib import Path

import pytest
import yaml
from helpers import ROOT

from fairdice import InputError
from fairdice.config.learners import FairDiceConfig
from fairdice.config.presets import to_yaml
from fairdice.config.run import resolve
from fairdice.sweeps.grid import plan_sweep


def test_flags_override_the_file_which_overrides_the_defaults():
    Path("mine.yaml").write_text(
        "beta: 1e-4\nlambda: 0.5\nhidden-dim: 7\nlayer_norm: no\ntag: 010\npreference: [1, 2]\n"
    )
    config = resolve({"config": "mine.yaml", "hidden_dim": "9"})
    assert (config.learner.beta, config.learner.gradient_penalty_coeff, config.learner.hidden_dim) == (1e-4, 0.5, 9)
    assert (config.learner.layer_norm, config.run.tag, config.learner.preference, config.learner.gamma) == (
        False,
        "010",
        (1, 2),
        0.99,
    )


def test_fairdices_own_spellings_work():
    flags = {
        "learner": "FairDICE",
        "divergence": "SOFT_CHI",
        "total_train_steps": "100_000",
        "normalize_reward": "False",
    }
    config = resolve({**flags, "u_nonlinearity": "piecewise-log-quadratic", "loss_kind": "wrong-broadcast"})
    assert (config.run.learner, config.learner.divergence, config.learner.total_train_steps) == (
        "fairdice",
        "soft_chi",
        100_000,
    )
    assert config.run.normalize_reward is False


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"betta": 1}, "nearest is --beta"),
        ({"lamda": 1}, "nearest is --lambda"),
        ({"learner": "fairdise"}, "nearest is fairdice"),
        ({"learner": "no_such_module:X"}, "PYTHONPATH"),
        ({"beta": 0}, "--beta must be above 0"),
        ({"beta": "nan"}, "--beta must be a number"),
        ({"beta": [1, 2]}, "fairdice sweep"),
        ({"alpha": -1}, "at least 0"),
        ({"gamma": 1}, "below 1"),
        ({"batch_size": 2.5}, "whole number"),
        ({"layer_norm": "maybe"}, "True or False"),
        ({"env_kwargs": "{horizon: 3}"}, "JSON object"),
        ({"preference": "0,0"}, "all zeros"),
        ({"u_nonlinearity": "piecewise", "alpha": 2}, "needs --alpha 1"),
        ({"lambda": 1, "gradient_penalty_coeff": 2}, "given twice"),
        ({"config": "publishd"}, "published"),
    ],
)
def test_mistakes_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        resolve(flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("beta: 1\nbeta: 2", "given twice"),
        ("beta: 0,5", r"mine.yaml: --beta must be a number"),
        ("alpha:", "--alpha must be a number"),
        ("betaa: 1", "in mine.yaml. The nearest is --beta"),
        ("beta = 1", "must hold settings"),
        ("a: [", "not valid YAML"),
        ("beta: !!python/name:os.getcwd", "not valid YAML"),
        ("format_version: 99", "Upgrade fairdice"),
    ],
)
def test_mistakes_in_yaml_are_named(text, message):
    Path("mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve({"config": "mine.yaml"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml_in_windows_encodings(encoding):
    Path("mine.yaml").write_bytes("tag: café\r\nbeta: 2\r\n".encode(encoding))
    assert resolve({"config": "mine.yaml"}).run.tag == "café"


def test_the_encoding_of_yaml_is_never_guessed():
    Path("mine.yaml").write_bytes("tag: Łódź".encode("cp1250"))
    with pytest.raises(InputError, match="not UTF-8"):
        resolve({"config": "mine.yaml"})


def test_aliases_work_until_they_would_fill_the_memory():
    def nested(levels):
        lines = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(levels)]
        Path("mine.yaml").write_text("\n".join(["env_kwargs:", *lines]))
        return resolve({"config": "mine.yaml"})

    assert nested(2).data.env_kwargs["a1"] == [["x"] * 9] * 9
    with pytest.raises(InputError, match="aliases"):
        nested(9)


def test_a_stored_config_gives_the_same_settings():
    config = resolve(
        {"beta": 1e-5, "tag": "1.50", "state_columns": ["a,b", "no"], "env_kwargs": {"a": 1e-5, "b": [True, 2.0]}}
    )
    Path("config.yaml").write_text(to_yaml(config.flat()))
    assert resolve({"config": "."}).flat() == config.flat()


def test_only_shapes_and_code_paths_are_static():
    static, traced = FairDiceConfig(beta=0.1, alpha=0.0, gradient_penalty_coeff=0.1).split()
    rates = {"policy_lr", "nu_lr", "mu_lr"}
    assert {"alpha", "beta", "gamma", "gradient_penalty_coeff", "input_noise", *rates} == traced.keys()
    assert static == FairDiceConfig(beta=5.0, gradient_penalty_coeff=1e-4).split()[0]
    assert static != FairDiceConfig(gradient_penalty_coeff=0.0).split()[0]
    assert static.joined(traced).beta == 0.1


def test_the_published_preset_is_the_published_recipe_for_any_learner():
    learner = resolve({"config": "published"}).learner
    assert (learner.hidden_dim, learner.num_layers, learner.total_train_steps, learner.mu_lr) == (768, 3, 100_000, 3e-4)
    cloning = resolve({"config": "published", "learner": "bc", "beta": 1})
    assert cloning.ignored == ("beta",) and "beta" not in cloning.flat()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_preset_is_valid(path):
    if path.stem.startswith("wandb"):
        parameters = yaml.safe_load(path.read_text())["parameters"]
        assert (
            resolve({name: p.get("value") or p.get("min") or p["values"][0] for name, p in parameters.items()}).given
            >= parameters.keys()
        )
    else:
        assert plan_sweep(path.stem, {}).configs


RENAMED = {
    "behaviour_modes": "styles",
    "selection_rollouts": "trials",
    "rollout_noise_scale": "stress",
    "disagreement_penalty": "doubt",
    "neighbour_weight": "kinship",
    "gain_z": "evidence",
    "beta_z": "caution",
}


@pytest.mark.parametrize(("new", "old"), RENAMED.items())
def test_a_renamed_flag_has_both_spellings_and_keeps_its_stored_name(new, old):
    config = resolve({new: 1})
    assert config == resolve({old: 1}) and getattr(config.learner, new) == config.flat()[old] == 1
    assert [point.flat()[old] for point in plan_sweep(None, {new: [0, 1]}).configs] == [0, 1]
    with pytest.raises(InputError, match="given twice"):
        resolve({new: 1, old: 1})


def test_a_users_own_learner_may_have_a_setting_of_either_spelling():
    Path("mine.py").write_text(
        "from dataclasses import dataclass\nfrom my_learners import NoUpdates\n"
        "class Mine(NoUpdates):\n    @dataclass(frozen=True)\n    class Config(NoUpdates.Config):\n"
        "        gain_z: str = ''\n        trials: str = ''\n"
    )
    learner = resolve({"learner": "mine:Mine", "gain_z": "a", "trials": "b"}).learner
    assert (learner.gain_z, learner.trials) == ("a", "b")


def test_a_config_of_the_last_release_fixes_every_setting_of_the_default_learner():
    """Else a later default would change a repeated run."""
    stored = resolve({"config": str(ROOT / "tests" / "fixtures" / "v3" / "styles-run")})
    assert stored.identity().keys() <= stored.given
