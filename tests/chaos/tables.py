"""The source's tables, and what each is there for."""

SCRATCH = "scratch (id INT PRIMARY KEY, body VARCHAR(200))"
DEFINITIONS = (
    "accounts (id INT PRIMARY KEY, version INT NOT NULL, note VARCHAR(200) NOT NULL)",
    # Settles commits whose answer was lost. No relay reads it.
    "journal (account INT, version INT, note VARCHAR(200) NOT NULL, PRIMARY KEY (account, version))",
    # Folders are deleted during faults, so an outage may cost the notes a snapshot.
    "folders (id INT PRIMARY KEY)",
    "notes (id INT PRIMARY KEY, folder INT NOT NULL, body VARCHAR(200), amount DECIMAL(20, 4),"
    " FOREIGN KEY (folder) REFERENCES folders (id) ON DELETE CASCADE)",
    # Customers are deleted and renamed only between bursts, where every cascade must become records.
    "customers (code VARCHAR(20) PRIMARY KEY)",
    "orders (id INT PRIMARY KEY, customer VARCHAR(20) NOT NULL,"
    " FOREIGN KEY (customer) REFERENCES customers (code) ON DELETE CASCADE ON UPDATE CASCADE)",
    "parcels (id INT PRIMARY KEY, `order` INT, weight INT NOT NULL,"
    " FOREIGN KEY (`order`) REFERENCES orders (id) ON DELETE SET NULL)",
    # Its filler is not published. It makes each transaction a backlog, and one that needs a temporary file.
    "pages (id INT PRIMARY KEY, version INT NOT NULL, note VARCHAR(20), filler TEXT)",
    # It gets the DDL that needs a snapshot.
    SCRATCH,
    # It gets the DDL that keeps values.
    "products (id INT PRIMARY KEY, label VARCHAR(60) NOT NULL, size ENUM('s', 'm') NOT NULL, remark_0 INT)",
    # Money only moves between these three, so their sum is always 0. Coins have no key, and many are alike.
    "checking (id INT PRIMARY KEY, amount BIGINT NOT NULL)",
    "savings (id INT PRIMARY KEY, amount BIGINT NOT NULL)",
    "coins (amount INT NOT NULL)",
    # Its mirror is damaged and repaired. A repair of another table would hide that table's faults.
    "stock (id INT PRIMARY KEY, quantity INT NOT NULL)",
)
MONEY = ("checking", "savings", "coins")
# A consumer that knows nothing of generations must end with these columns of the source's rows.
FOLDED = {
    "folders": ("id",),
    "notes": ("id", "folder", "body"),
    "customers": ("code",),
    "orders": ("id", "customer"),
    "parcels": ("id", "order", "weight"),
    "products": ("id", "label", "size"),
    "checking": ("id", "amount"),
    "savings": ("id", "amount"),
    "coins": ("amount",),
    "stock": ("id", "quantity"),
}
# The others must never have a row published twice.
MAY_BE_READ_AGAIN = {"notes", "stock"}
CAPTURED = ("accounts", "scratch", *FOLDED)
NEWEST_PAGES = "SELECT id, version, note FROM pages ORDER BY id"
