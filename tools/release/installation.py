"""The files of a release, between cmake/carry-libraries and the step that packs them."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tools.release import elf

SOURCE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Installation:
    prefix: Path
    toolchain: Path

    @property
    def carried(self) -> Path:
        """The folder of the libraries that come from other projects."""
        return self.prefix / "lib/farheap"

    def carry(self, library: Path, copy: Path) -> None:
        """Copies a library of the toolchain, with its licence."""
        shutil.copyfile(library, copy)
        self.credit(library)

    def credit(self, *files: Path) -> None:
        """Records the licences of the packages that these files of the toolchain are from."""
        notices = self.prefix / "share/farheap/licenses"
        subprocess.check_call([SOURCE / "cmake/record-licence", notices, *files])

    def binaries(self) -> list[Path]:
        return elf.files_under(self.prefix)
