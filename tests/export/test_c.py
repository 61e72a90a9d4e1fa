import re
import subprocess

import numpy as np
import pytest

from bptorch.export.formats import export
from bptorch.model.inputs import CategoryInput

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror"]

# Prints the names, then answers each row. Cells come in, and texts go out, ended by zero bytes.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#define MODEL_DECLARATIONS_ONLY
#include "model.c"

int main(void)
{
    double input[MODEL_INPUTS], output[MODEL_OUTPUTS];
    char cell[200];
    int i = 0, length = 0;
    for (int k = 0; k < MODEL_INPUTS; k++) printf("%s%c", model_input_names[k], 0);
    for (int c = getchar(); c != EOF; c = getchar()) {
        if ((cell[length++] = (char)c)) continue;
        input[i] = cell[0] == 'T' ? CATEGORY : cell[1] ? atof(cell + 1) : NAN;
        length = 0;
        if (++i < MODEL_INPUTS) continue;
        i = 0;
        printf("%d", model_predict(input, output));
        for (int j = 0; j < MODEL_OUTPUTS; j++) printf(" %.17g", output[j]);
        printf("%c%s%c", 0, model_output_names[CLASS], 0);
    }
    return 0;
}
"""


def run(folder, compiler, model, rows):
    """The input names, and each row's count of unfamiliar inputs, outputs and label."""
    marks = ["T" if isinstance(item, CategoryInput) else "N" for item in model.inputs]
    driver = DRIVER.replace("CATEGORY", "model_category(i, cell + 1)" if "T" in marks else "0")
    driver = driver.replace("CLASS", "0" if model.task == "regression" else "model_class(output)")
    (folder / "main.c").write_text(driver)
    (folder / "model.c").write_bytes(export(model, "c"))
    subprocess.run([*compiler, *STRICT, "main.c", "model.c", "-o", "main", "-lm"], cwd=folder, check=True)
    cells = "".join(
        f"{mark}{'' if cell is None else cell}\0"
        for row in rows
        for mark, cell in zip(marks, row, strict=True)
    )
    reply = subprocess.run([folder / "main"], input=cells.encode(), capture_output=True, check=True)
    parts = reply.stdout.decode().split("\0")[:-1]
    names, answers = parts[: len(marks)], parts[len(marks) :]
    numbers = np.array([answer.split() for answer in answers[::2]], float)
    return names, numbers[:, 0], numbers[:, 1:], answers[1::2]


def test_matches_the_model(case, program, tmp_path):
    names, unfamiliar, values, labels = run(tmp_path, [program("gcc"), "-std=c99"], case.model, case.cells())
    case.check(values, labels)
    assert names == case.model.input_names
    assert unfamiliar.tolist() == case.unfamiliar().sum(axis=1).tolist()


@pytest.mark.parametrize("name", ["odd_classes", "forecast"])
def test_is_also_optimised_cpp(name, cases, program, tmp_path):
    case = cases[name]
    case.check(*run(tmp_path, [program("g++"), "-std=c++11", "-O2"], case.model, case.cells())[2:])


def test_categories_match_whole_whatever_their_case_and_spacing(cases, program, tmp_path):
    model = cases["targets"].model
    texts = ["red  copper", " RED\tcopper ", "red", "redcopper", "red copper ore", "  "]
    _, unfamiliar, values, _ = run(tmp_path, [program("gcc")], model, [[text, 60, -5] for text in texts])
    assert unfamiliar.tolist() == [0, 0, 1, 1, 1, 0]
    assert (values == values[[0, 0, 5, 5, 5, 5]]).all()
    assert (values[0] != values[5]).all()


def test_needs_only_maths_and_no_writable_memory(cases, program, tmp_path):
    source = export(cases["odd_classes"].model, "c")
    (tmp_path / "model.c").write_bytes(source)
    subprocess.run([program("gcc"), "-std=c99", "-fno-pic", "-c", "model.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output([program("nm"), "model.o"], cwd=tmp_path, text=True)
    assert re.findall(rb"#include (.*)", source) == [b"<math.h>"]
    assert set(re.findall(r" U _*([a-z]+)$", symbols, re.MULTILINE)) <= {"exp", "floor", "tanh"}
    assert not re.findall(r" [bBdD] model", symbols)
