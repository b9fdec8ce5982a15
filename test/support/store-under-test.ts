/** The store that the behaviour tests run on. */
export function storeUnderTest() {
  return undefined;
}
