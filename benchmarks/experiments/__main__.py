"""Rerun the experiments of both papers. Tables go to standard output, pictures to a folder.

python -m benchmarks.experiments DATA [--only NAME ...] [--pictures FOLDER]
"""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.experiments import caelli, real, sar, textures, uci

EXPERIMENTS = {
    "tables": textures.tables,
    "presets": textures.presets,
    "sizes": textures.sizes,
    "mosaic": textures.mosaic,
    "confusions": textures.confusions,
    "radar": sar.radar,
    "caelli": caelli.claims,
    "real": real.real_tasks,
    "uci": uci.compare,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds brodatz/, tasks/ and uci/")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--pictures", type=Path, default=Path("build/experiments"))
    parser.add_argument("--plates", type=Path, help="D3.png and the rest, if not in DATA/brodatz")
    parser.add_argument("--similarity", type=Path, help="CSV of perceived positions: D3,x,y,z")
    run = parser.parse_args()
    run.plates = run.plates or run.data / "brodatz"
    run.pictures.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for name in run.only:
            began = time.process_time()
            EXPERIMENTS[name](run)
            print(f"\n({name}: {time.process_time() - began:.0f} CPU seconds)")


if __name__ == "__main__":
    main()
