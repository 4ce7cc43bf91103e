import requests


def fetch(port, path, method="GET", **arguments):
    with requests.Session() as session:
        session.trust_env = False
        try:
            return session.request(method, f"http://127.0.0.1:{port}{path}", timeout=20, **arguments)
        except requests.ConnectionError as error:
            raise AssertionError(f"nothing listens on port {port}") from error
