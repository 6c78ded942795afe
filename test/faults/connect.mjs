/** An application's own connection to either store: `tx` for Postrider, and `run` for statements. */
export async function connect(database) {
  if (!database.startsWith('postgres:')) {
    const { default: Database } = await import('better-sqlite3');
    const tx = new Database(database);
    return { tx, run: async (text) => void tx.exec(text), close: () => tx.close() };
  }
  const { Client } = await import('pg');
  const tx = new Client(database).on('error', () => {});
  await tx.connect();
  return { tx, run: (text) => tx.query(text), close: () => tx.end() };
}
