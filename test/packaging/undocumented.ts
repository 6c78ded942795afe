import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import ts from 'typescript';

/** The exports of a package's entries, and the methods of its exported classes, that have no doc comment. */
export function undocumented(root: string): string[] {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const entries = Object.values<{ types?: { default: string } }>(exports).flatMap(({ types }) =>
    types ? [join(root, types.default)] : [],
  );
  const program = ts.createProgram(entries, { module: ts.ModuleKind.NodeNext, types: [] });
  const checker = program.getTypeChecker();

  const missing = new Set<string>();
  function check(symbol: ts.Symbol, name: string): void {
    const file = relative(root, symbol.declarations![0]!.getSourceFile().fileName);
    if (symbol.getDocumentationComment(checker).length === 0) missing.add(`${file}: ${name}`);
  }

  for (const entry of entries) {
    for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)!)!)) {
      const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
      check(symbol, exported.name);
      if (!(symbol.flags & ts.SymbolFlags.Class)) continue;
      for (const member of [...symbol.members!.values(), ...symbol.exports!.values()]) {
        if (member.flags & ts.SymbolFlags.Method) check(member, `${exported.name}.${member.name}`);
      }
    }
  }
  return [...missing];
}
