"""A server of a folder's files, which pages of any origin may read."""

import re

from standins.server import Response, Standin, route

OPEN = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}


class Files(Standin):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    @route("GET HEAD", "/(.*)")
    def file(self, request, name):
        if not (path := self.folder / name).is_file():
            return Response(b"", 404, OPEN)
        data = path.read_bytes()
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))):
            return Response(data, 200, OPEN)
        part = data[int(span[1]) : int(span[2]) + 1]
        return Response(part, 206, OPEN | {"Content-Range": f"bytes {span[1]}-{span[2]}/{len(data)}"})
