"""One declaration serves the command line, Python and the messages of both."""

import inspect

import pytest

import tft_sparse as tfs
from tft_sparse import cli
from tft_sparse.job.options import Job
from tft_sparse.options import keywords_in_errors


def test_every_flag_of_run_is_a_keyword_that_help_shows():
    parsed = vars(cli.parsers()[1]["run"].parse_args(["in", "out"]))
    parameters = inspect.signature(tfs.run).parameters
    assert list(parameters)[:3] == ["input", "output", "preprocessing_fn"]
    assert parameters.keys() - {
        "beam_args",
        "spark",
        "workers_use_own_account",
    } == parsed.keys() - {"handler"}
    assert all(parsed[name] == parameters[name].default for name in Job.flags())


def test_flags_and_keywords_make_the_same_job():
    words = "in out --no-batch-check --compression GZIP --fill a=1 --fill b=x=y --columns a,b"
    arguments = cli.parsers()[1]["run"].parse_args([*words.split(), "--custom-config", '{"k": 2}'])
    assert Job.of(arguments) == Job(
        "in",
        "out",
        batch_check=False,
        compression="gzip",
        fill={"a": "1", "b": "x=y"},
        columns=["a", "b"],
        custom_config={"k": 2},
    )


@pytest.mark.parametrize(
    ("for_a_shell", "for_python"),
    [
        ("pass --max-bad-rows N.", "pass max_bad_rows=N."),
        ("pass --overwrite, which replaces", "pass overwrite=True, which replaces"),
        ("pass --no-batch-check if so", "pass batch_check=False if so"),
        ("with --fill a.b=0; or", 'with fill={"a.b": 0}; or'),
        ("--decimal point or --decimal comma.", 'decimal="point" or decimal="comma".'),
        ("Pass --format (parquet, json)", "Pass `format` (parquet, json)"),
        ("--schema can settle it", "`schema` can settle it"),
        (
            "such as --encoding cp1252 or --quote none.",
            'such as encoding="cp1252" or quote="none".',
        ),
        ("--split-key needs --split, as", "`split_key` needs `split`, as"),
        ("give --schema --columns A,B", 'give `schema` columns="A,B"'),
        ("Did you mean --direct_num_workers?", "Did you mean --direct_num_workers?"),
        ("'--schema' is not INT64, in /a/--fill", "'--schema' is not INT64, in /a/--fill"),
    ],
)
def test_python_callers_are_told_about_keywords(for_a_shell, for_python):
    with pytest.raises(tfs.Error) as raised, keywords_in_errors():
        raise tfs.Error(for_a_shell)
    assert str(raised.value) == for_python


def test_the_job_names_a_keyword_that_works(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(tfs.Error, match="pass overwrite=True"):
        tfs.run([{"n": 1}], tmp_path)
    with pytest.raises(tfs.Error, match="missing a required argument: 'output'"):
        tfs.run([{"n": 1}])
