import gzip
import hashlib
import struct

import numpy as np
import pytest
from bridge.compat.v20.contrib.datasets import functional
from bridge.compat.v21.contrib.data.reader_nifti import NiftiReader
from bridge.compat.v21.data import BatchBalanceClassSampler
from bridge.compat.v21.data.ddp_loader import BatchSamplerShard


def test_an_archive_of_labels_is_checked_unpacked_and_read(tmp_path):
    archive = tmp_path / "labels.gz"
    archive.write_bytes(gzip.compress(struct.pack(">2I3B", 2049, 3, 7, 0, 9)))

    assert functional.check_integrity(archive, hashlib.md5(archive.read_bytes()).hexdigest())
    assert not functional.check_integrity(archive, "0" * 32)
    functional.extract_archive(str(archive), remove_finished=True)

    assert functional.read_label_file(tmp_path / "labels").tolist() == [7, 0, 9]
    assert not archive.exists()
    with pytest.raises(RuntimeError, match="3 axes"):
        functional.read_image_file(tmp_path / "labels")


def test_a_volume_is_found_under_rootpath(tmp_path):
    nibabel = pytest.importorskip("nibabel")
    volume = np.arange(8.0).reshape(2, 2, 2)
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "scan.nii")

    sample = NiftiReader("path", "x", str(tmp_path))({"path": "scan.nii"})

    assert sample["x"].tolist() == volume.tolist()


def test_a_batch_sampler_without_drop_last_can_be_shared_out():
    sampler = BatchBalanceClassSampler([0, 1] * 6, num_classes=2, num_samples=2)

    assert [len(batch) for batch in BatchSamplerShard(sampler, 2, 1)] == [4, 4]
