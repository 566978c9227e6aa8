"""Each of the unusual outside images gives release 1's pixels, whichever decoder or copy they now come from."""

import pytest
from images import PILLOW_VERSION
from release1.odd_images import digests_of, odd_image_files, write_alone
from release1.stored import recorded, run_command


@pytest.mark.parametrize("has_seek_file", [False, True])
def test_the_pixels_are_the_same(shared, has_seek_file, tmp_path):
    paths = {file.name: write_alone(file, tmp_path) for file in odd_image_files(shared)}
    for path in paths.values():
        path.with_suffix(".seek").unlink()
    if has_seek_file:
        assert run_command("recio", "index", *paths.values()).count("fast copies") >= 20

    expected = recorded("odd_images")
    if PILLOW_VERSION == (10, 1):  # The oldest Pillow cannot open this file.
        expected = {**expected, "rgba32.bmp": dict.fromkeys(expected["rgba32.bmp"], "refused")}
    assert {name: digests_of(path) for name, path in paths.items()} == expected
