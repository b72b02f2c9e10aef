"""What `pyedge serve FILE` turns into."""

import asyncio
import sys
from pathlib import Path

from pyedge.errors import InputError


async def _serve(path: Path) -> None:
    from pyedge.gateway.config_file import ConfigFile
    from pyedge.gateway.logs import start_logging
    from pyedge.gateway.running import serve, until_signalled

    start_logging()
    await serve(ConfigFile.read(path), until_signalled())


try:
    asyncio.run(_serve(Path(sys.argv[1])))
except (InputError, ModuleNotFoundError) as error:
    mend = "" if isinstance(error, InputError) else ". Install pyedge with its [gateway] extra."
    print("error:", " ".join(str(error).split()) + mend, file=sys.stderr)
    sys.exit(2)
