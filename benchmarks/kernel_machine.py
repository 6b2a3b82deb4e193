"""MNIST through PCA and Nystroem, as a process with a memory budget."""

import stream_clf as sc
from benchmarks.measure import Result, cli, once

STEPS = "--divide", 255, "--pca", 50, "--nystroem", 1500, "--memory", "500MB"


def mnist_kernel(work):
    if work.public is None:
        return
    (images, labels), (test_images, test_labels) = (
        [work.public / f"mnist/{part}-{kind}-ubyte.gz" for kind in ("images-idx3", "labels-idx1")]
        for part in ("train", "t10k")
    )
    file = work.folder / "kernel.sclf"
    command = "fit", images, "--labels-file", labels, *STEPS, "--model", "lda", "-o", file
    seconds, peak = once(lambda: cli(*command))
    model = sc.load(file)
    accuracy = model.score(sc.open_dataset(test_images, labels_file=test_labels, like=model))
    name, notes = "MNIST: PCA, Nystroem and LDA in 500 MB", {"seconds": seconds, "peak MB": peak}
    yield Result(name, 100 * accuracy, target=97, unit="% right", notes=notes)
