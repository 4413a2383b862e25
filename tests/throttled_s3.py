"""The tests' S3: moto, behind a proxy that counts requests and can refuse some. The fixture ``s3_proxy`` gives it.

All requests pass through it, those of Ray's workers too.
"""

import contextlib
import logging
import random
import threading
from collections import Counter

_ERROR = "<?xml version='1.0' encoding='UTF-8'?><Error><Code>{}</Code><Message>Refused by a test.</Message></Error>"


class Proxy:
    def __init__(self, store):
        self._store, self._lock = store, threading.Lock()
        self.reset()

    def reset(self):
        self.requests, self.refused = Counter(), Counter()  # by method
        self.refuses = lambda method, path: False
        """Asked about each request. The path is ``/bucket/key``. It may block, to hold a request up."""
        self.answer = 503, "SlowDown"

    def throttle(self, share=0.3, seed=0):
        draw = random.Random(seed)
        self.refuses = lambda method, path: draw.random() < share

    def __call__(self, environ, start_response):
        from werkzeug import Request, Response

        request = Request(environ)
        refused = self.refuses(request.method, request.path)
        with self._lock:
            self.requests.update([request.method])
            self.refused.update([request.method] * bool(refused))
        if not refused:
            return self._store(environ, start_response)
        request.get_data()
        status, code = self.answer
        return Response(_ERROR.format(code), status, mimetype="application/xml")(environ, start_response)


@contextlib.contextmanager
def serving(port):
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    proxy = Proxy(DomainDispatcherApplication(create_backend_app))
    server = make_server("127.0.0.1", port, proxy, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield proxy
    finally:
        server.shutdown()
