import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bridge

LABEL = "catalyst-contrib tag2label --out-dataset set.csv --out-labeling tags.json"
SPLIT = "catalyst-contrib split-dataframe --in-csv in.csv -n 2 -t 0"
ROWS = 'id,tag,note\n007,NA,1.50\n1e5,None,"a, b"\n0010,NA,\n,None,=1+1\n'


def test_cells_are_passed_on_as_written(program):
    Path("in.csv").write_text(ROWS)
    assert program("20.12", f"{LABEL} --in-csv in.csv") == (0, "Num classes:  2\n")
    assert Path("set.csv").read_text() == ROWS
    assert json.loads(Path("tags.json").read_text()) == {"NA": 0, "None": 1}
    program(
        "20.12", f"{SPLIT} --out-csv out --tag2class tags.json --tag-column tag --class-column c"
    )
    lines = Path("out.csv").read_text().splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == ROWS.splitlines()
    assert [line.split(",")[-2] for line in lines] == ["c", "0", "1", "0", "1"]


def test_tags_that_are_numbers_keep_the_keys_that_pandas_will_look_up(program):
    Path("in.csv").write_text("tag\n010\n002\n010\n002\n")
    program("20.12", f"{LABEL} --in-csv in.csv")
    assert json.loads(Path("tags.json").read_text()) == {"2": 0, "10": 1}
    program(
        "20.12", f"{SPLIT} --out-csv out --tag2class tags.json --tag-column tag --class-column c"
    )
    assert Path("out.csv").read_text().splitlines()[1].startswith("010,1,")


@pytest.mark.parametrize(
    "saved",
    ["\ufeffa,tag\r\n1,x\r\n", "\na,tag\n,\n1,x\n\n", "a,tag,,\n1,x,,\n", "a,tag\n1,x,"],
)
def test_a_file_as_spreadsheets_save_it_is_read_like_a_clean_one(program, saved):
    Path("in.csv").write_bytes(saved.encode())
    program("20.12", f"{LABEL} --in-csv in.csv")
    assert Path("set.csv").read_text() == "a,tag\n1,x\n"


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        (b"a;tag\n1;x\n", "in.csv:1: the header's columns are not separated by commas"),
        (b"a,tag\n1,x\n2,y,z\n", "in.csv:3: this row has more cells"),
        (b"Title,\na,tag\n1,x\n", "in.csv:2: this row has more cells"),
        (b"a,tag\n1,x\n2,\n", "in.csv:3: `tag` is empty"),
        (b"a,tag\n1,\xe9\n", "in.csv:2: this text is not UTF-8"),
        (b'a,tag\n1,"x\n2,y\n', "in.csv:2: this is not CSV"),
        (b"a,tag\n1,x\na,tag\n", "in.csv:3: the header is repeated"),
        (b"a,tags\n1,x\n", "did you mean `tags`?"),
        (b"", "no rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(program, folder, saved, said):
    Path("in.csv").write_bytes(saved)
    status, output = program("20.12", f"{LABEL} --in-csv in.csv")
    assert (status, said in output) == (2, True), output
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("root", ["a", "my photos [1]"])
def test_any_folder_name_gives_the_paths_below_it(program, root):
    Path(root, "banana").mkdir(parents=True)
    Path(root, "banana", "1.jpg").touch()
    program("20.12", f"{LABEL} --in-dir '{root}'")
    assert Path("set.csv").read_text() == "tag,filepath\nbanana,banana/1.jpg\n"


@pytest.mark.parametrize(
    "line",
    [
        f"{SPLIT} --out-csv ./in",
        f"{SPLIT} --out-csv link.csv",
        "catalyst-contrib tag2label --in-csv in.csv --out-dataset in.csv --out-labeling t.json",
        "catalyst-contrib process-images --in-dir . --out-dir . --max-size 2",
        "catalyst-dl swa",
    ],
)
def test_no_command_writes_over_its_input(program, folder, line):
    Path("in.csv").write_text(ROWS)
    Path("link.csv").symlink_to("in.csv")
    Path("swa.pth").write_text("weights")
    Image.new("RGB", (4, 4)).save("a.png")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, output = program("20.12", line)
    assert (status, "also an input" in output) == (2, True), output
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_flag_of_another_release_is_reported(program):
    Path("in.csv").write_text(ROWS)
    assert "ignores --n-folds 3" in program("20.12", f"{SPLIT} --out-csv out --n-folds 3")[1]


def test_grey_copies_are_not_black_and_not_copied_again(program, folder):
    Image.new("RGB", (4, 2), (100, 100, 100)).save("a.png")
    line = "catalyst-data process-images --in-dir . --out-dir small --extension png --grayscale"
    assert [program("19.11.1", line)[0] for _ in range(2)] == [0, 0]
    assert list(Path("small").rglob("*")) == [Path("small/a.png")]
    with Image.open("small/a.png") as copy:
        assert np.asarray(copy).tolist() == [[100] * 4] * 2


@pytest.mark.parametrize(
    ("release", "package", "name"),
    [
        ("19.11.6", "contrib", "prepare_df_from_dirs"),
        ("20.1.3", "data", "prepare_df_from_dirs"),
        ("20.2.4", "data", "_prepare_df_from_dirs"),
        ("20.6", "data", "_prepare_df_from_dirs"),
        ("20.12", "contrib", "_prepare_df_from_dirs"),
        ("21.10", "contrib", "_prepare_df_from_dirs"),
    ],
)
def test_scripts_list_folders_by_their_releases_name(
    folder, restore_release, release, package, name
):
    for root in "ab":
        Path(root, "cat").mkdir(parents=True)
        Path(root, "cat", "1.jpg").touch()
    bridge.install(release)
    module = importlib.import_module(f"catalyst.{package}.scripts.tag2label")
    assert getattr(module, name)("a,b", "label").to_dict("list") == {
        "label": ["cat", "cat"],
        "filepath": ["a/cat/1.jpg", "b/cat/1.jpg"],
    }


@pytest.mark.parametrize("release", ["19.11.6", "20.12"])
def test_a_data_script_runs_as_a_module_whichever_program_had_it(command, release):
    Path("in.csv").write_text(ROWS)
    words = ["catalyst.contrib.scripts.tag2label", *LABEL.split()[2:], "--in-csv", "in.csv"]
    done = command("run", "--catalyst", release, "-m", *words)
    assert done.stdout == "Num classes:  2\n", done.stderr
