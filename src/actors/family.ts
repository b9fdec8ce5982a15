interface Parent {
  readonly children: ReadonlyMap<string, Parent> | undefined;
}

/** The root, then its unsettled descendants, parents before their children. A chain may be too long to recurse on. */
export function* familyOf<Member extends Parent>(root: Member): Generator<Member> {
  const parents: Parent[] = [root];
  yield root;
  for (const { children } of parents) {
    for (const child of children?.values() ?? []) {
      yield child as Member;
      parents.push(child);
    }
  }
}
