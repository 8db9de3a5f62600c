"""A WSGI service that embeds sentences. It knows nothing of Rushlight.

python app.py [PORT]    # or: gunicorn app:app
curl localhost:8000 --data '["A man is eating bread.", "Who fixes ships?"]'
"""

import json
import os
import sys
from wsgiref.simple_server import make_server

from sentence_transformers import SentenceTransformer

model = SentenceTransformer(os.environ.get("MODEL", "sentence-transformers/all-MiniLM-L6-v2"))


def app(environ, start_response):
    try:
        sentences = json.loads(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)))
    except ValueError:
        sentences = None
    if isinstance(sentences, list) and all(isinstance(each, str) for each in sentences):
        status, reply = "200 OK", model.encode(sentences).tolist()
    else:
        status, reply = "400 Bad Request", {"error": "expected a JSON list of strings"}
    start_response(status, [("Content-Type", "application/json")])
    return [json.dumps(reply).encode()]


if __name__ == "__main__":
    with make_server("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000, app) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
