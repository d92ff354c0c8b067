from artex_scale.core.locations import command_line


def test_on_windows_words_are_quoted_as_cmd_and_powershell_both_read_them():
    words = ["artex", r"C:\maps\a.tif", "it's R&D (2).tif", "--bbox=1,2", "my scenes\\"]
    expected = r"""artex C:\maps\a.tif "it's R&D (2).tif" "--bbox=1,2" "my scenes\\" """
    assert command_line(words, windows=True) == expected.strip()
