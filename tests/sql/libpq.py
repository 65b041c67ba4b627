"""A connection to PostgreSQL, through the libpq that the daemons are built with."""

import ctypes
import json
from ctypes import c_char_p, c_int, c_void_p

# As in src/lib/db/connection.c.
DAEMON_OPTIONS = "-c timezone=UTC -c client_min_messages=warning -c enable_seqscan=off -c jit=off"
FATAL_ERROR = 7
DECODERS = {16: lambda text: text == "t", 20: int, 21: int, 23: int, 701: float, 1700: float, 3802: json.loads}


class Notification(ctypes.Structure):
    _fields_ = (("channel", c_char_p), ("pid", c_int), ("payload", c_char_p))


pq = ctypes.CDLL("libpq.so.5")
for name, result, *arguments in [
    ("PQconnectdb", c_void_p, c_char_p),
    ("PQstatus", c_int, c_void_p),
    ("PQerrorMessage", c_char_p, c_void_p),
    ("PQfinish", None, c_void_p),
    ("PQexec", c_void_p, c_void_p, c_char_p),
    ("PQexecParams", c_void_p, c_void_p, c_char_p, c_int, c_void_p, c_void_p, c_void_p, c_void_p, c_int),
    ("PQprepare", c_void_p, c_void_p, c_char_p, c_char_p, c_int, c_void_p),
    ("PQdescribePrepared", c_void_p, c_void_p, c_char_p),
    ("PQnotifies", ctypes.POINTER(Notification), c_void_p),
    ("PQresultStatus", c_int, c_void_p),
    ("PQresultErrorField", c_char_p, c_void_p, c_int),
    ("PQnparams", c_int, c_void_p),
    ("PQntuples", c_int, c_void_p),
    ("PQnfields", c_int, c_void_p),
    ("PQfname", c_char_p, c_void_p, c_int),
    ("PQftype", c_int, c_void_p, c_int),
    ("PQgetisnull", c_int, c_void_p, c_int, c_int),
    ("PQgetvalue", c_char_p, c_void_p, c_int, c_int),
    ("PQclear", None, c_void_p),
]:
    getattr(pq, name).restype, getattr(pq, name).argtypes = result, arguments


class DatabaseError(Exception):
    def __init__(self, message, sqlstate=None):
        super().__init__(message)
        self.sqlstate = sqlstate


def encode(value):
    if value is None:
        return None
    return (value if isinstance(value, str) else json.dumps(value)).encode()


def decode(result, row, column):
    if pq.PQgetisnull(result, row, column):
        return None
    return DECODERS.get(pq.PQftype(result, column), str)(pq.PQgetvalue(result, row, column).decode())


class Connection:
    def __init__(self, directory, database, role):
        login = f"host={directory} dbname={database} user={role} options='{DAEMON_OPTIONS}'"
        self.server = pq.PQconnectdb(login.encode())
        if pq.PQstatus(self.server) != 0:
            message = pq.PQerrorMessage(self.server).decode()
            self.close()
            raise DatabaseError(message)

    def close(self):
        pq.PQfinish(self.server)
        self.server = None

    def checked(self, result):
        if pq.PQresultStatus(result) == FATAL_ERROR:
            sqlstate = pq.PQresultErrorField(result, ord("C"))
            raise DatabaseError(pq.PQerrorMessage(self.server).decode(), sqlstate and sqlstate.decode())
        return result

    def rows(self, text, *parameters):
        """Without parameters, the text may have several statements, and this gives the last one's rows."""
        if parameters:
            values = (c_char_p * len(parameters))(*map(encode, parameters))
            result = pq.PQexecParams(self.server, text.encode(), len(parameters), None, values, None, None, 0)
        else:
            result = pq.PQexec(self.server, text.encode())

        columns = range(pq.PQnfields(self.checked(result)))
        rows = [
            {pq.PQfname(result, column).decode(): decode(result, row, column) for column in columns}
            for row in range(pq.PQntuples(result))
        ]
        pq.PQclear(result)
        return rows

    run = rows

    def row(self, text, *parameters):
        (row,) = self.rows(text, *parameters)
        return row

    def column(self, text, *parameters):
        return [next(iter(row.values())) for row in self.rows(text, *parameters)]

    def value(self, text, *parameters):
        (value,) = self.column(text, *parameters)
        return value

    def prepare(self, text):
        """Prepares the statement as a daemon does, with no types given. Returns its number of parameters."""
        pq.PQclear(self.checked(pq.PQprepare(self.server, b"", text.encode(), 0, None)))
        return pq.PQnparams(self.checked(pq.PQdescribePrepared(self.server, b"")))

    def notifications(self):
        """The channel and the payload of each that has been sent since the last call."""
        self.run("SELECT")
        found = []
        while notification := pq.PQnotifies(self.server):
            found.append((notification.contents.channel.decode(), notification.contents.payload.decode()))
        return found
