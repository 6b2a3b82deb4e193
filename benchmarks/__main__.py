"""Run stream_clf and its peers side by side, on two cores of a quiet machine."""

import argparse
import tempfile
from pathlib import Path

import stream_clf as sc
from benchmarks import (
    cluster,
    dense,
    files,
    frames,
    kernel_machine,
    output,
    scaling,
    serving,
    sparse,
    stacks,
    streams,
    tables,
    tagging,
    trees,
)
from benchmarks.workloads import Workloads

USUAL = [
    sparse.sparse_logistic,
    sparse.sparse_svm,
    sparse.sparse_lasso,
    sparse.default_fits,
    sparse.more_lanes,
    sparse.online,
    sparse.all_topics,
    sparse.multinomial_nb,
    sparse.grid_search,
    stacks.exact_topics,
    stacks.logistic_grid,
    stacks.real_tags,
    tagging.reuters_tagger,
    tagging.delicious_tagger,
    tagging.large_tagger,
    sparse.real_rcv1,
    dense.dense_logistic,
    dense.gaussians,
    dense.mnist_softmax,
    kernel_machine.mnist_kernel,
    dense.auc,
    dense.prediction,
    dense.drift,
    dense.small_fits,
    files.svmlight,
    files.vowpal_wabbit,
    files.csv,
    files.text,
    files.start_up,
    tables.table_accuracy,
    tables.large_table,
    trees.trees_on_tables,
    trees.trees_on_a_store,
    trees.trees_on_more_rows,
    frames.raw_frame,
    frames.small_prediction,
    serving.one_row,
    streams.stream_losses,
    streams.click_stream,
    scaling.from_a_store,
    scaling.more_rows,
    scaling.wider,
    cluster.second_worker,
    cluster.against_dask_ml,
    cluster.small_workers,
    cluster.client_memory,
]
BENCHMARKS = {benchmark.__name__: benchmark for benchmark in [*USUAL, scaling.beyond_the_machine]}


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the synthetic rows")
    parser.add_argument("--rcv1", nargs=2, metavar=("TRAIN", "TEST"), help="real svmlight files")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results"), help="a folder")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    options.out.mkdir(parents=True, exist_ok=True)
    results = []
    print(output.HEADER)
    with tempfile.TemporaryDirectory() as folder, sc.config(threads=2, progress=False):
        work = Workloads(Path(folder), options.scale, options.rcv1)
        for benchmark in [BENCHMARKS[name] for name in options.names] or USUAL:
            for result in benchmark(work):
                results.append(result)
                print(output.line(result), flush=True)
                output.write_json(results, options.out / "results.json")
    output.draw(results, options.out / "time-against-objective.png")


if __name__ == "__main__":
    main()
