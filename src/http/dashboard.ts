/**
 * Answers with the dashboard. The page holds no data, so it needs no token. Being one file in a module, it works
 * under any path prefix and goes along into an application's bundle.
 */
export async function dashboard(): Promise<Response> {
  const { html, policy } = await import('./dashboard-page.js');
  return new Response(html, {
    headers: {
      'content-type': 'text/html; charset=utf-8',
      'content-security-policy': policy,
      'cache-control': 'no-cache',
      'cross-origin-opener-policy': 'same-origin',
      'referrer-policy': 'same-origin',
      'x-content-type-options': 'nosniff',
    },
  });
}
